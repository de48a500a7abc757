#include "driver/spec/inspector.h"

#include <fmt/format.h>

#include <algorithm>

#include "driver/core/message.h"
#include "driver/toolchain/compilers.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

constexpr double kInspectTimeoutSeconds = 120;
constexpr std::size_t kMostConfigsToRead = 4;

void erase_all(std::string& text, const std::string& part) {
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos;) text.erase(at, part.size());
}

std::string require_clang_worker() {
  if (auto path = find_worker(kClangWorkerProgram)) return *path;
  fail(ErrorKind::Unavailable,
       "reading a kernel's signature takes {}, which this installation lacks; see `autotune doctor`",
       kClangWorkerProgram);
}

template <typename Declaration>
std::string names_hint(const std::string& wanted, const std::vector<Declaration>& declarations) {
  std::vector<std::string_view> names;
  names.reserve(declarations.size());
  for (const Declaration& declaration : declarations) names.push_back(declaration.name);
  const std::string hint = did_you_mean(wanted, names);
  return !hint.empty() || names.empty() ? hint : fmt::format("; it has {}", fmt::join(names, ", "));
}

// The compiler's errors hide a declaration, which another config may show.
struct HiddenByErrors : Error {
  explicit HiddenByErrors(const std::string& message) : Error(ErrorKind::WorkFailed, message) {}
};

[[noreturn]] void does_not_compile(const std::string& source, const Inspection& found) {
  throw HiddenByErrors(fmt::format("{} does not compile far enough to be read:\n{}", source, found.errors));
}

// The answer to the question of that index. Errors elsewhere are for each config's compile to report.
FunctionDeclaration require_function(const FunctionSpec& wanted, const Inspection& found, std::size_t index,
                                     const SourceFiles& files) {
  if (!found.asked[index].name.empty() && found.asked[index].is_valid) return found.asked[index];
  const std::string bare = wanted.entry.substr(0, wanted.entry.find('<'));
  const auto named = std::ranges::find(found.functions, bare, &FunctionDeclaration::name);
  if (named == found.functions.end()) {
    const std::string last_word = bare.substr(bare.rfind(':') + 1);
    if (!found.errors.empty() &&
        (found.functions.empty() || scan_source(files.texts.at(wanted.source)).uses.contains(last_word)))
      does_not_compile(wanted.source, found);
    bad_input("{} has no function {}{}", wanted.source, quote_name(wanted.entry),
              names_hint(bare, found.functions));
  }
  if (!named->is_valid) does_not_compile(wanted.source, found);
  if (named->is_template)
    bad_input("{0} is a template: name it with arguments that fit, as in \"{1}<float, KNOB>\"",
              quote_name(bare), bare);
  if (std::ranges::count(found.functions, bare, &FunctionDeclaration::name) > 1 && found.errors.empty())
    bad_input("{} is overloaded in {}: give the one to tune a name of its own", quote_name(bare),
              wanted.source);
  return *named;
}

bool fills_tiling(const FunctionDeclaration& function) {
  return !function.is_kernel && (function.result.is_tiling ||
                                 std::ranges::any_of(function.parameters, [](const Variable& parameter) {
                                   return parameter.type.is_tiling &&
                                          parameter.type.form == CType::Form::Pointer &&
                                          !parameter.type.is_const;
                                 }));
}

class DeclarationReader {
 public:
  // Each knob takes the value that is `shift` places after its default.
  DeclarationReader(const KernelSpec& spec, const SourceFiles& files, Inspector& inspector, std::size_t shift)
      : spec_(spec), files_(files), inspector_(inspector), shift_(shift) {}

  Declarations read() {
    if (!spec_.tiling_struct.empty()) read_field_names();
    const std::optional<FunctionSpec>& judge = spec_.reference ? spec_.reference : spec_.verifier;
    const bool shares_source = judge && judge->source == spec_.kernel.source;
    std::vector<std::string> names;
    std::ranges::transform(spec_.steps, std::back_inserter(names), &StepSpec::entry);
    if (shares_source) names.push_back(judge->entry);
    Inspection found = ask(spec_.kernel.source, names);
    if (!found.errors.empty() && pass_knobs_named_by_parameters(spec_.kernel.source, names))
      found = ask(spec_.kernel.source, names);
    for (std::size_t i = 0; i < spec_.steps.size(); ++i) {
      (i == 0 ? known_.entry : known_.later_entries.emplace_back()) =
          require_function({spec_.kernel.source, names[i]}, found, i, files_);
    }
    if (!found.redefined_macros.empty()) {
      bad_input(
          "the source defines {0} itself, so that knob would change nothing: put its #define inside #ifndef "
          "{0}",
          found.redefined_macros.front());
    }
    known_.tiling = found.tiling;
    known_.device_variables = found.device_variables;
    if (judge && !shares_source) found = ask(judge->source, {judge->entry});
    if (judge) known_.reference = require_function(*judge, found, found.asked.size() - 1, files_);
    if (spec_.host) read_host();
    return std::move(known_);
  }

 private:
  Inspection ask(const std::string& source, std::vector<std::string> functions, bool with_macros = true) {
    tuner::Config config, macros;
    python::Scope scope = spec_.constants;
    for (const tuner::Knob& knob : spec_.knobs) {
      config[knob.name] = knob.values[(knob.initial + shift_) % knob.values.size()];
      scope[knob.name] = to_python(config[knob.name]);
      if (with_macros && known_.is_macro(knob.name)) macros[knob.name] = config[knob.name];
    }
    for (std::string& function : functions) function = entry_for(function, config);
    std::vector<std::string> flags = knob_flags(spec_.options, scope);
    std::erase_if(flags, [](const std::string& flag) { return !flag.starts_with("-D"); });
    return inspector_.ask({with_tiling_header(spec_, files_, source), dialect_of(spec_, source), macros,
                           std::move(functions), spec_.tiling_struct, std::move(flags)});
  }

  bool take_knobs_named_by(const std::vector<Variable>& variables, std::vector<std::string>& taken) {
    const std::size_t before = taken.size();
    for (const tuner::Knob& knob : spec_.knobs) {
      if (std::ranges::count(variables, knob.name, &Variable::name) > 0 && known_.is_macro(knob.name))
        taken.push_back(knob.name);
    }
    return taken.size() > before;
  }

  // As a macro, a knob would hide the name that says it is not one.
  void read_field_names() {
    const Inspection found = ask(spec_.tiling_header, {}, false);
    if (found.tiling.name.empty()) {
      if (!found.errors.empty() &&
          scan_source(files_.texts.at(spec_.tiling_header)).uses.contains(spec_.tiling_struct))
        does_not_compile(spec_.tiling_header, found);
      bad_input("{} has no struct {}{}", spec_.tiling_header, quote_name(spec_.tiling_struct),
                names_hint(spec_.tiling_struct, found.records));
    }
    take_knobs_named_by(found.tiling.members, known_.passed_knobs);
  }

  // With no entries, of the functions that fill the tiling struct.
  bool pass_knobs_named_by_parameters(const std::string& source, const std::vector<std::string>& entries) {
    bool passes_more = false;
    for (const FunctionDeclaration& function : ask(source, {}, false).functions) {
      const auto names_it = [&](const std::string& entry) {
        return function.name == entry.substr(0, entry.find('<'));
      };
      if (entries.empty() ? !fills_tiling(function) : std::ranges::none_of(entries, names_it)) continue;
      passes_more |= take_knobs_named_by(function.parameters, known_.passed_knobs);
      passes_more |= take_knobs_named_by(function.template_parameters, known_.template_knobs);
    }
    return passes_more;
  }

  void read_host() {
    const FunctionSpec& host = *spec_.host;
    const std::vector<std::string> names(host.entry.empty() ? 0 : 1, host.entry);
    Inspection found = ask(host.source, names);
    if (!found.errors.empty() && pass_knobs_named_by_parameters(host.source, names))
      found = ask(host.source, names);
    if (!host.entry.empty()) {
      known_.host = require_function(host, found, 0, files_);
      if (!fills_tiling(known_.host))
        bad_input("{} must take a pointer or a reference to {} that is not const, or return one",
                  quote_name(host.entry), spec_.tiling_struct);
      return;
    }
    std::vector<FunctionDeclaration>& fillers = found.functions;
    std::erase_if(fillers, [&](const FunctionDeclaration& function) {
      return !fills_tiling(function) || function.name == known_.entry.name ||
             function.name == known_.reference.name;
    });
    if (std::ranges::any_of(fillers, &FunctionDeclaration::is_external))
      std::erase_if(fillers, [](const FunctionDeclaration& function) { return !function.is_external; });
    if (fillers.empty() && !found.errors.empty()) does_not_compile(host.source, found);
    if (fillers.empty()) {
      bad_input("{} has no function that takes a pointer or a reference to {}, or returns one", host.source,
                spec_.tiling_struct);
    }
    if (fillers.size() > 1) {
      bad_input("both {0} and {1} could fill {2}: write \"host\": {{\"source\": ..., \"entry\": \"{0}\"}}",
                fillers[0].name, fillers[1].name, spec_.tiling_struct);
    }
    known_.host = fillers.front();
  }

  const KernelSpec& spec_;
  const SourceFiles& files_;
  Inspector& inspector_;
  std::size_t shift_;
  Declarations known_;
};

}  // namespace

Inspector::Inspector(const SourceFiles& files, bool is_cuda, std::vector<std::string> options,
                     Cancelled cancelled)
    : options_(std::move(options)),
      cancelled_(std::move(cancelled)),
      worker_({require_clang_worker(), kInspectRole, scratch_.path()}) {
  worker_.start();
  const UserFiles laid = lay_out_files(files, is_cuda, options_);
  const std::string include_folder = write_embedded_headers(scratch_.path());
  for (const auto& [path, text] : laid.texts) write_build_file(include_folder + "/" + path, text);
  include_flags_ = {"-I" + include_folder};
  for (const std::string& folder : laid.include_folders)
    include_flags_.push_back("-I" + include_folder + "/" + folder);
}

Inspection Inspector::ask(const Question& question) {
  Inspection found = ask_in(question.dialect, question);
  if (question.dialect != Dialect::C || found.errors.empty()) return found;
  Inspection as_cpp = ask_in(Dialect::Cpp, question);
  return as_cpp.error_count < found.error_count ? as_cpp : found;
}

Inspection Inspector::ask_in(Dialect dialect, const Question& question) {
  InspectJob job{scratch_.path() + "/question.cpp", include_flags_,
                 static_cast<int>(question.functions.size()),
                 fmt::format("{}/include/{}", scratch_.path(), kUserFolder)};
#ifdef __x86_64__
  job.flags.emplace_back("-march=native");  // as for the default target, in case the source asks
#endif
  std::ranges::move(clang_flags(dialect, question.sources.back(), options_), std::back_inserter(job.flags));
  std::ranges::copy(question.flags, std::back_inserter(job.flags));
  if (dialect == Dialect::C) {
    // `abs` of a float and `auto` mean integers in C, so a source that has them was written as C++.
    std::erase(job.flags, "-w");
    job.flags.insert(job.flags.end(), {"-Wno-everything", "-Werror=absolute-value", "-Werror=implicit-int"});
  }
  std::string text = dialect == Dialect::OpenCl ? "" : "#include \"autotune/kernel_abi.h\"\n";
  for (const auto& [name, value] : question.macros) {
    text += fmt::format("#define {} {}\n", name, macro_text(value));
    job.macros.push_back(name);
  }
  for (const std::string& source : question.sources)
    text += fmt::format("#include \"{}{}\"\n", kUserFolder, source);
  const bool is_cpp = dialect != Dialect::C && dialect != Dialect::OpenCl;
  if (!question.tiling_struct.empty()) {
    text += fmt::format(
        fmt::runtime(is_cpp ? "typedef ::{0} autotune_tiling;\n"
                            : "typedef struct {0} autotune_tiling_tag;\ntypedef {0} autotune_tiling;\n"),
        question.tiling_struct);
  }
  for (std::size_t i = 0; is_cpp && i < question.functions.size(); ++i)
    text += fmt::format("auto* autotune_function_{} = &::{};\n", i, question.functions[i]);
  write_build_file(job.source, text);

  const WorkerReply reply = worker_.call(encode(job), kInspectTimeoutSeconds, cancelled_);
  if (reply.kind != WorkerReply::Kind::Answered) {
    fail(reply.exit_code == 127 ? ErrorKind::Unavailable : ErrorKind::WorkFailed,
         "Clang could not read {}: {}", question.sources.back(), reply.failure());
  }
  auto found = decode<Inspection>(reply.bytes);
  erase_all(found.errors, job.user_folder);
  for (std::size_t i = 0; !is_cpp && i < question.functions.size(); ++i) {
    const auto named = std::ranges::find(found.functions, question.functions[i], &FunctionDeclaration::name);
    if (named != found.functions.end()) found.asked[i] = *named;
  }
  const auto shorten = [&](std::vector<Variable>& variables) {
    for (Variable& variable : variables) {
      std::string& file = variable.type.record_file;
      file = file.starts_with(job.user_folder) ? join_path("", file.substr(job.user_folder.size())) : "";
    }
  };
  for (auto* functions : {&found.asked, &found.functions}) {
    for (FunctionDeclaration& function : *functions) shorten(function.parameters);
  }
  return found;
}

Dialect dialect_of(const KernelSpec& spec, const std::string& source) {
  if (spec.is_cuda() && (source == spec.kernel.source || source.ends_with(".cu"))) return Dialect::CudaHost;
  if (spec.launches() && source == spec.kernel.source) return Dialect::OpenCl;
  if (spec.launches() && (spec.is_cuda() || !source.ends_with(".c"))) return Dialect::BesideDevice;
  // The host function is compiled with the kernel's flags.
  const auto is_c = [&](const std::string& path) {
    return path.ends_with(".c") || (path.ends_with(".h") && spec.kernel.source.ends_with(".c"));
  };
  return spec.may_be_c && is_c(source) && (!spec.host || is_c(spec.host->source)) ? Dialect::C : Dialect::Cpp;
}

bool Declarations::is_macro(const std::string& knob) const {
  return std::ranges::count(passed_knobs, knob) + std::ranges::count(template_knobs, knob) == 0;
}

std::vector<std::string> with_tiling_header(const KernelSpec& spec, const SourceFiles& files,
                                            const std::string& source) {
  if (spec.tiling_header.empty() || files.reaches(source, spec.tiling_header)) return {source};
  return {spec.tiling_header, source};
}

Declarations read_declarations(const KernelSpec& spec, const SourceFiles& files, const Cancelled& cancelled) {
  Inspector inspector(files, spec.is_cuda(), spec.options, cancelled);
  std::size_t configs = 1;
  for (const tuner::Knob& knob : spec.knobs)
    configs = std::max(configs, std::min(knob.values.size(), kMostConfigsToRead));
  std::string first_message;
  for (std::size_t shift = 0; shift < configs; ++shift) {
    try {
      return DeclarationReader(spec, files, inspector, shift).read();
    } catch (const HiddenByErrors& error) {
      if (shift == 0) first_message = error.what();
    }
  }
  fail(ErrorKind::WorkFailed,
       "no correct config among {0} tried ({0} compile, 0 crash, 0 timeout, 0 wrong)\n{1}", configs,
       first_message);
}

}  // namespace autotune::driver
