#include "driver/spec/starting_spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <regex>

#include "codegen/graph/names.h"
#include "driver/spec/inspector.h"
#include "driver/spec/starting_arguments.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

using Json = nlohmann::ordered_json;
using Form = CType::Form;

constexpr int kMostPasses = 4;
constexpr std::string_view kSizeNames[] = {"n",     "m",    "k",    "size",    "len",   "length", "count",
                                           "total", "rows", "cols", "columns", "width", "height", "depth"};

bool is_reference_name(const std::string& name) {
  const std::string lower = ascii_lower(name);
  return lower.find("reference") != std::string::npos || lower.ends_with("_ref") ||
         lower.starts_with("ref_") || lower.ends_with("_naive");
}

bool is_harness_name(const std::string& name) {
  return std::ranges::any_of(std::array{"init", "print", "fill", "check", "read", "write"},
                             [&](const char* start) { return ascii_lower(name).starts_with(start); });
}

Json values_around(std::int64_t value) {
  if (value == 0) return {0, 1};
  return value % 2 == 0 && value > 2 ? Json{value, value / 2, value * 2} : Json{value, value * 2, value * 4};
}

// A macro that an #ifndef gives a number is there to be set from outside; so is one that is only tested.
Json knobs_in_directives(const SourceFiles& files) {
  static const std::regex kDirective(R"(^\s*#\s*(ifndef|define|if|elif)\b\s*(\w*)\s*(\d{1,9}\b)?)");
  static const std::regex kTested(R"(\b([A-Za-z]\w*)\s*(?:==|!=|>=?|<=?)\s*(\d{1,9})\b)");
  Json knobs = Json::object();
  std::set<std::string> defined;
  std::map<std::string, std::set<std::int64_t>> tested;
  for (const auto& [path, text] : files.texts) {
    std::string guarded;
    for (std::size_t at = 0; at < text.size(); at = std::min(text.find('\n', at), text.size()) + 1) {
      const std::string line = text.substr(at, std::min<std::size_t>(text.find('\n', at) - at, 200));
      std::smatch found;
      if (!std::regex_search(line, found, kDirective)) continue;
      const bool is_default = found[1] == "define" && found[2] == guarded && found[3].matched;
      if (is_default) knobs[guarded] = values_around(std::stoll(found[3]));
      if (found[1] == "define") defined.insert(found[2]);
      guarded = found[1] == "ifndef" ? found[2].str() : "";
      for (std::sregex_iterator test(line.begin(), line.end(), kTested), end;
           found[1].str().ends_with("if") && test != end; ++test)
        tested[(*test)[1]].insert({0, std::stoll((*test)[2])});
    }
  }
  for (const auto& [name, values] : tested) {
    if (!defined.contains(name)) knobs[name] = values;
  }
  return knobs;
}

class SpecDrafter {
 public:
  SpecDrafter(const std::string& source, const StartingSpecOptions& options, const Settings& settings)
      : given_path_(source),
        path_(join_path(working_folder(), source)),
        options_(options),
        settings_(settings) {
    std::vector<std::string> folders;
    for (const std::string& flag : join_flag_values(settings.compile_options)) {
      if (flag.starts_with("-I")) folders.push_back(join_path(working_folder(), flag.substr(2)));
      flags_.push_back(flag.starts_with("-I") ? "-I" + spelt(folders.back()) : flag);
    }
    FileGatherer gatherer(folders, {parent_folder(path_)});
    gatherer.add_source(path_);
    files_ = gatherer.files();
    source_ = gatherer.relative(path_);
    for (const auto& [path, text] : files_.texts) {
      for (const auto& [name, count] : scan_source(text).uses) uses_[name] += count;
    }
    dialect_ = source.ends_with(".cl") || uses_.contains("__kernel") ? Dialect::OpenCl
               : source.ends_with(".cu") || scan_source(files_.texts.at(source_)).uses.contains("__global__")
                   ? Dialect::CudaHost
               : source.ends_with(".c") ? Dialect::C
                                        : Dialect::Cpp;
    if (!launches() && uses_.contains("omp") && uses_.contains("parallel") &&
        std::ranges::count(flags_, "-fopenmp") == 0)
      flags_.emplace_back("-fopenmp");
  }

  Json draft() {
    Inspector inspector(files_, dialect_ == Dialect::CudaHost, flags_, settings_.cancelled);
    inspect(inspector);
    const FunctionDeclaration entry = choose_entry(inspector);
    drop_knobs_that_shape(inspector, entry);
    spec_ = {{"name", entry.name.substr(0, entry.name.find('<'))},
             {"kernel", {{"source", spelt(path_)}, {"entry", entry.name}}}};
    if (dialect_ == Dialect::OpenCl) spec_["kernel"]["language"] = "opencl";
    DraftedKernel kernel{
        .text = files_.texts.at(source_), .launches = launches(), .runtime = options_.runtime};
    for (std::size_t i = 0; i < entry.parameters.size(); ++i) {
      Variable parameter = entry.parameters[i];
      if (parameter.name.empty()) parameter.name = fmt::format("arg{}", i);
      add_parameter(parameter, kernel);
    }
    if (knobs_.empty() && !launches()) add_compilers_knobs();
    if (!flags_.empty()) spec_["kernel"]["options"] = flags_;
    spec_["knobs"] = knobs_;
    spec_["constraints"] = Json::array();
    draft_arguments(kernel, spec_);
    for (const FunctionDeclaration& function : found_.functions) {
      if (function.name != entry.name && is_reference_name(function.name) && !function.is_kernel &&
          has_tensors_of(function, entry))
        spec_["reference"] = {{"entry", function.name}};
    }
    return std::move(spec_);
  }

 private:
  std::string spelt(const std::string& path) const {
    if (options_.folder.empty() && given_path_.starts_with('/')) return path;
    return std::filesystem::path(path).lexically_relative(join_path(working_folder(), options_.folder));
  }

  bool launches() const { return dialect_ == Dialect::OpenCl || dialect_ == Dialect::CudaHost; }

  // With each knob's first value, but the second of `changed`.
  Inspection ask(Inspector& inspector, const std::string& entry, const std::string& changed = "") const {
    tuner::Config config, macros;
    for (const auto& [name, values] : knobs_.items()) {
      config[name] = values[name == changed ? 1 : 0].get<std::int64_t>();
      if (!template_knobs_.contains(name)) macros[name] = config[name];
    }
    return inspector.ask(
        {{source_}, dialect_, macros, std::vector(entry.empty() ? 0 : 1, entry_for(entry, config))});
  }

  // What is undeclared must be a knob. Once it has a value, Clang can see further.
  void inspect(Inspector& inspector) {
    knobs_ = Json::object();
    for (const Json found = knobs_in_directives(files_); const auto& [name, values] : found.items()) {
      if (uses_.contains(name)) knobs_[name] = values;
    }
    for (int pass = 0; pass < kMostPasses; ++pass) {
      found_ = ask(inspector, options_.entry);
      const std::size_t known = knobs_.size();
      for (const std::string& name : found_.undeclared_names) {
        if (codegen::is_symbol_name(name))
          knobs_[name] = is_block_size(name) ? Json{64, 128, 256} : Json{1, 2, 4};
      }
      if (knobs_.size() == known) break;
    }
    if (!found_.errors.empty()) settings_.note(fmt::format("{} has errors:\n{}", given_path_, found_.errors));
  }

  // A macro that changes the tensors is a size of the problem.
  void drop_knobs_that_shape(Inspector& inspector, const FunctionDeclaration& entry) {
    const auto extents_of = [](const Variable& parameter) { return parameter.type.extents; };
    if (std::ranges::all_of(entry.parameters, &std::vector<std::string>::empty, extents_of)) return;
    for (const Json all = knobs_; const auto& [name, values] : all.items()) {
      const bool has_default = knobs_in_directives(files_).contains(name);
      if (has_default && values.size() > 1 &&
          !std::ranges::equal(ask(inspector, entry.name, name).asked[0].parameters, entry.parameters, {},
                              extents_of, extents_of))
        knobs_.erase(name);
    }
  }

  // A source with no knobs still has the compiler's.
  void add_compilers_knobs() {
    knobs_["CC_LEVEL"] = {"-O3", "-O2"};
    knobs_["CC_LOOPS"] = {"", "-fno-unroll-loops", "-fno-vectorize"};
#ifdef __x86_64__
    knobs_["CC_VECTORS"] = {"", "-mprefer-vector-width=256", "-mprefer-vector-width=128"};
#endif
    for (const auto& [name, values] : knobs_.items()) flags_.push_back("${" + name + "}");
  }

  // Its types become float, and its numbers knobs.
  FunctionDeclaration instantiate(Inspector& inspector, const FunctionDeclaration& pattern) {
    std::vector<std::string> arguments;
    for (const Variable& parameter : pattern.template_parameters) {
      arguments.push_back(parameter.type.form == Form::Number ? parameter.name : "float");
      if (parameter.type.form != Form::Number) continue;
      template_knobs_.insert(parameter.name);
      knobs_[parameter.name] = parameter.type.element == "bool"              ? Json{0, 1}
                               : launches() && is_block_size(parameter.name) ? Json{64, 128, 256}
                                                                             : Json{4, 8, 16};
    }
    const std::string name = fmt::format("{}<{}>", pattern.name, fmt::join(arguments, ", "));
    FunctionDeclaration entry = ask(inspector, name).asked[0];
    if (entry.name.empty())
      bad_input("{0} is a template; name it with its arguments, as in --entry '{0}<float>'", pattern.name);
    entry.name = name;
    return entry;
  }

  void add_parameter(const Variable& parameter, DraftedKernel& kernel) {
    const CType& type = parameter.type;
    if (type.form == Form::Context) return;
    if (has_pointers(parameter)) {
      for (Variable member : parameter.members) {
        member.name = parameter.name + "." + member.name;
        add_parameter(member, kernel);
      }
    } else if (is_tiling(type)) {
      add_tiling(type, kernel.numbers);
    } else if (type.form == Form::Other && !type.is_group()) {
      bad_input(
          "the parameter {} is {}, and a spec can pass only numbers of up to 64 bits, pointers to them and "
          "structs: call the kernel from a function that takes those",
          quote_name(parameter.name), type.spelling);
    } else {
      (type.form == Form::Number ? kernel.numbers : kernel.tensors).push_back(parameter);
    }
  }

  static bool has_pointers(const Variable& parameter) {
    return std::ranges::any_of(parameter.members,
                               [](const Variable& member) { return member.type.form == Form::Pointer; });
  }

  FunctionDeclaration choose_entry(Inspector& inspector) {
    if (!options_.entry.empty() && !found_.asked[0].name.empty()) {
      found_.asked[0].name = options_.entry;
      return found_.asked[0];
    }
    std::vector<FunctionDeclaration> left = found_.functions;
    const auto is_tensor = [&](const Variable& parameter) {
      return has_pointers(parameter) || (parameter.type.form == Form::Pointer && !is_tiling(parameter.type));
    };
    const auto writes = [&](const FunctionDeclaration& function) {
      return std::ranges::any_of(function.parameters, [&](const Variable& parameter) {
        return is_tensor(parameter) && (!parameter.type.is_const || has_pointers(parameter));
      });
    };
    std::erase_if(left, [&](const FunctionDeclaration& function) {
      const bool returns = function.result.is_value() && std::ranges::any_of(function.parameters, is_tensor);
      return function.name == "main" || function.is_kernel != launches() || !(writes(function) || returns);
    });
    const auto prefer = [&](auto is_better) {
      if (std::ranges::any_of(left, is_better)) std::erase_if(left, std::not_fn(is_better));
    };
    std::vector<std::string> names;
    std::ranges::transform(left, std::back_inserter(names), &FunctionDeclaration::name);
    if (!options_.entry.empty()) {
      std::erase_if(left,
                    [&](const FunctionDeclaration& function) { return function.name != options_.entry; });
      if (left.empty())
        bad_input("{} has no function {}; its kernels are: {}", given_path_, quote_name(options_.entry),
                  fmt::join(names, ", "));
    }
    prefer([](const FunctionDeclaration& function) { return !function.is_template; });
    prefer([](const FunctionDeclaration& function) { return !is_reference_name(function.name); });
    prefer([](const FunctionDeclaration& function) { return function.name.starts_with("kernel_"); });
    prefer([](const FunctionDeclaration& function) { return function.is_external; });
    prefer([](const FunctionDeclaration& function) { return !function.is_helper; });
    prefer([](const FunctionDeclaration& function) { return !is_harness_name(function.name); });
    prefer(writes);
    prefer([&](const FunctionDeclaration& function) {
      return function.name == std::filesystem::path(path_).stem();
    });
    if (left.empty())
      bad_input(
          "{} has no {}function that writes through a pointer or returns a number: give the source of a C, "
          "C++, CUDA or OpenCL kernel",
          given_path_,
          dialect_ == Dialect::CudaHost ? "__global__ "
          : launches()                  ? "__kernel "
                                        : "");
    if (left.size() > 1)
      bad_input("{} has several kernels; choose one with --entry: {}", given_path_, fmt::join(names, ", "));
    return left[0].is_template ? instantiate(inspector, left[0]) : left[0];
  }

  // A struct that comes by value or by reference, or by a pointer while its name says so.
  static bool is_tiling(const CType& type) {
    const std::string lower = ascii_lower(type.record);
    return !type.record_file.empty() &&
           (type.form == Form::Struct || type.is_reference || lower.find("til") != std::string::npos ||
            lower.find("param") != std::string::npos || lower.find("config") != std::string::npos);
  }

  static bool has_tensors_of(const FunctionDeclaration& function, const FunctionDeclaration& entry) {
    const auto count = [](const FunctionDeclaration& some) {
      return std::ranges::count_if(some.parameters, [](const Variable& parameter) {
        return !is_tiling(parameter.type) && parameter.type.form != Form::Context;
      });
    };
    return count(function) == count(entry);
  }

  void add_tiling(const CType& type, std::vector<Variable>& numbers) {
    std::string root = path_;
    for (const auto& part [[maybe_unused]] : std::filesystem::path(source_)) root = parent_folder(root);
    spec_["tiling"] = {{"header", spelt(join_path(root, type.record_file))}, {"struct", type.record}};
    const auto record = std::ranges::find(found_.records, type.record, &RecordDeclaration::name);
    if (record == found_.records.end()) return;
    for (const Variable& field : record->members) {
      if (field.type.form != Form::Number || uses_[field.name] < 2) continue;
      if (is_whole_number(field.type) && std::ranges::count(kSizeNames, ascii_lower(field.name)) == 0) {
        knobs_[field.name] = {16, 8, 32};
      } else if (std::ranges::count(numbers, field.name, &Variable::name) == 0) {
        numbers.push_back(field);
      }
    }
  }

  const std::string& given_path_;
  const std::string path_;
  const StartingSpecOptions& options_;
  const Settings& settings_;
  std::vector<std::string> flags_;
  SourceFiles files_;
  std::string source_;  // among the files
  std::map<std::string, int> uses_;
  Dialect dialect_ = Dialect::Cpp;
  std::set<std::string> template_knobs_;
  Inspection found_;
  Json knobs_, spec_;
};

}  // namespace

Json starting_spec(const std::string& source, const StartingSpecOptions& options, const Settings& settings) {
  return SpecDrafter(source, options, settings).draft();
}

}  // namespace autotune::driver
