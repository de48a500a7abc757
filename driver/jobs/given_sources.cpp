#include "driver/jobs/given_sources.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "codegen/graph/names.h"
#include "driver/core/memo.h"
#include "driver/spec/ask_reads.h"
#include "driver/spec/inspector.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "tuner/recorded/text_log.h"

namespace autotune::driver {
namespace {

constexpr std::string_view kHeaderEnding = "tiling_data.h";

struct Unit {
  codegen::Sources sources;
  UserFiles files;
  tuner::Config config;
  std::vector<std::string> macros;
};

class GivenSource : public UsersSource {
 public:
  GivenSource(const Unit& unit, bool is_cuda) : unit_(unit), is_cuda_(is_cuda) {}

  tuner::Space space(const SymbolValues&) const override { return {}; }
  codegen::Sources sources(const tuner::Config&, codegen::TilingMode) const override { return unit_.sources; }
  const UserFiles* user_files() const override { return &unit_.files; }
  std::vector<std::string> device_flags() const override { return users_nvrtc_flags(unit_.macros); }

  // Those of a kept build folder are among the sources that may be given, and need these to be exact.
  std::vector<std::string> compiler_flags() const override {
    std::vector<std::string> flags = {
        "-std=c++20",           "-O2",     "-ffp-contract=off",    "-fno-math-errno",
        "-fno-strict-aliasing", "-fwrapv", "-fvisibility=default", "-w"};
    if (is_cuda_) flags.insert(flags.end(), {"-D__host__=", "-D__device__="});
    flags.insert(flags.end(), unit_.macros.begin(), unit_.macros.end());
    return flags;
  }

 private:
  const Unit& unit_;
  bool is_cuda_;
};

// Only enough of an op for a builder: nothing says what its tensors are.
class GivenOp : public Op {
 public:
  GivenOp(Info info, Unit unit) : Op(std::move(info)), unit_(std::move(unit)) {}

  std::unique_ptr<KernelSource> kernel_source(const Target& target,
                                              const codegen::GeneratorOptions&) const override {
    return std::make_unique<GivenSource>(unit_, target.device == "cuda");
  }
  std::vector<Tensor> sample_inputs(const SymbolValues&, std::uint64_t) const override { refuse(); }
  std::vector<codegen::Expected> expected(const SymbolValues&, std::span<const Tensor>) const override {
    refuse();
  }
  Work work(const SymbolValues&) const override { refuse(); }
  std::string stored_source() const override { refuse(); }

 private:
  [[noreturn]] static void refuse() { internal_error("given sources can only be built"); }

  Unit unit_;
};

// The store's memory of one compile. It keeps none that may read files which its key does not cover.
class KeptLibrary {
 public:
  KeptLibrary(const Builder& builder, BuildPart stage, const std::string& key) {
    const Settings& settings = builder.settings();
    const auto is_self_contained = [](const std::string& flag) {
      return std::ranges::any_of(
                 std::array{"-D", "-U", "-O", "-W", "-m", "-g", "-std=", "-ffast-math", "-fno-"},
                 [&](const char* start) { return flag.starts_with(start); }) &&
             !flag.starts_with("-Wl,");
    };
    const auto names_absolute_path = [](const auto& file) {
      return std::ranges::any_of(scan_source(file.second).includes,
                                 [](const auto& one) { return one.name.starts_with('/'); });
    };
    if (settings.output_path.empty() &&
        std::ranges::all_of(join_flag_values(settings.compile_options), is_self_contained) &&
        folders_in_variable("CPATH").empty() && folders_in_variable("CPLUS_INCLUDE_PATH").empty() &&
        std::ranges::none_of(builder.op().kernel_source(builder.target(), {})->user_files()->texts,
                             names_absolute_path))
      memo_.emplace(
          settings.store, "compiled",
          Hasher().add(builder.build_id()).add(key).add(std::to_string(static_cast<int>(stage))).hex());
  }

  std::optional<std::string> read() const { return memo_ ? memo_->read() : std::nullopt; }
  void write(const std::string& library) const {
    if (memo_) memo_->write(library, Memo::MakesStore::Yes);
  }

 private:
  std::optional<Memo> memo_;
};

std::string usual_name(const GivenSources& given) {
  const std::string header = std::filesystem::path(given.tiling_header).filename();
  if (header.size() > kHeaderEnding.size() + 1 && header.ends_with(kHeaderEnding))
    return header.substr(0, header.size() - kHeaderEnding.size() - 1);
  return std::filesystem::path(given.kernel.empty() ? given.host : given.kernel).stem();
}

// CONFIG may be in a form of the graph compiler's own, which then has only its text.
void add_config(Unit& unit, const std::string& text, const SourceFiles& files, const std::string& header,
                const Settings& settings) {
  std::string quoted;
  for (const unsigned char letter : text) quoted += fmt::format("\\{:03o}", letter);
  unit.macros.push_back(fmt::format("-DAUTOTUNE_CONFIG=\"{}\"", quoted));
  try {
    unit.config = tuner::parse_config_text(text);
  } catch (const Error&) {
    return;
  }
  std::vector<Variable> fields;
  for (const RecordDeclaration& record :
       Inspector(files, false, {}, settings.cancelled).ask({{header}, Dialect::Cpp}).records)
    fields.insert(fields.end(), record.members.begin(), record.members.end());
  std::string initializer;
  for (const Variable& field : fields) {
    if (unit.config.contains(field.name))
      initializer += fmt::format(".{}={},", field.name, macro_text(unit.config.at(field.name)));
  }
  unit.macros.push_back(fmt::format("-DAUTOTUNE_TILING={{{}}}", initializer));
  for (const auto& [name, value] : unit.config) {
    if (!codegen::is_symbol_name(name)) continue;
    unit.macros.push_back(fmt::format("-DAUTOTUNE_CONFIG_{}={}", name, macro_text(value)));
    if (std::ranges::count(fields, name, &Variable::name) == 0)
      unit.macros.push_back(fmt::format("-D{}={}", name, macro_text(value)));
  }
}

Unit read_unit(const GivenSources& given, bool is_cuda, const Settings& settings) {
  Unit unit;
  std::vector<std::pair<std::string, std::string*>> parts;
  std::vector<std::string> folders;
  for (const auto& [path, text] :
       {std::pair(&given.tiling_header, &unit.sources.tiling_header),
        std::pair(&given.host, &unit.sources.host), std::pair(&given.kernel, &unit.sources.device)}) {
    if (!path->empty())
      folders.push_back(parent_folder(parts.emplace_back(join_path(working_folder(), *path), text).first));
  }
  // The sources are built from copies, whose own folders must stand in for theirs.
  FileGatherer gatherer({}, folders);
  for (const std::string& folder : folders) gatherer.use_folder(folder);
  for (const auto& [path, text] : parts) {
    gatherer.add_source(path);
    *text = gatherer.add_file(path);
    if (text->empty()) *text = "\n";
  }
  unit.files = lay_out_files(gatherer.files(), is_cuda, join_flag_values(settings.compile_options));
  if (!given.config.empty())
    add_config(unit, given.config, gatherer.files(), gatherer.relative(parts.front().first), settings);
  // A graph compiler may call the header by a name that has another graph's, or none, in it.
  for (const std::string* text : {&unit.sources.host, &unit.sources.device}) {
    for (const SourceScan::Include& include : scan_source(*text).includes) {
      const auto is_there = [&](const std::string& folder) {
        return unit.files.texts.contains(join_path(folder, include.name));
      };
      if (include.name.ends_with(kHeaderEnding) && include.name.find('/') == std::string::npos &&
          std::ranges::none_of(unit.files.include_folders, is_there))
        unit.files.texts[include.name] = unit.sources.tiling_header;
    }
  }
  return unit;
}

}  // namespace

Compiled compile_given(const GivenSources& given, const Settings& settings, BuildPart stage) {
  Op::Info info{.name = given.name.empty() ? usual_name(given) : given.name};
  info.identifier = codegen::snake_case_identifier(info.name);
  if (given.kernel.ends_with(".cu")) info.device = "cuda";
  const bool is_cuda =
      (settings.target.empty() ? info.device : parse_target(settings.target).device) == "cuda";
  Unit unit = read_unit(given, is_cuda, settings);
  if (settings.force_unknown) unit.macros.emplace_back("-DAUTOTUNE_FORCE_UNKNOWN=1");
  Hasher hasher;
  for (const auto& [path, text] : unit.files.texts) hasher.add(path).add(text);
  info.id = hasher.hex();
  info.compiler_options = unit.macros;

  hasher.add(info.identifier).add(unit.sources.tiling_header).add(unit.sources.host).add(unit.sources.device);
  for (const std::string& macro : unit.macros) hasher.add(macro);
  const std::string key = hasher.hex();
  const tuner::Config unit_config = unit.config;
  const GivenOp op(std::move(info), std::move(unit));
  Builder builder(op, settings);
  const KeptLibrary kept(builder, stage, key);
  if (std::optional<std::string> library = kept.read()) {
    return {
        std::move(*library),  unit_config, "cache", builder.target().name, builder.settings().threads, "", {},
        op.info().identifier, op.info().id};
  }
  Compiled compiled = compile_config(builder, {{"", unit_config}, "given", builder.settings().threads},
                                     codegen::TilingMode::Frozen, stage);
  kept.write(compiled.library);
  return compiled;
}

}  // namespace autotune::driver
