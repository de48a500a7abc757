#include "driver/op/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "driver/toolchain/generator_identity.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/system/cpu.h"

namespace autotune::driver {
namespace {

constexpr int kMaxThreads = 1024;
constexpr std::size_t kMaxDiagnosticsBytes = 4000;

Target target_for(const Op::Info& op, const Settings& settings) {
  Target target = parse_target(settings.target.empty() ? op.device : settings.target);
  if (!op.device.empty() && op.device != target.device) {
    bad_input("{} is {} {} kernel, and cannot be built for {}", op.identifier,
              op.device == "opencl" ? "an" : "a", target_kind(op.device).language, target.name);
  }
  Flags options = op.compiler_options;
  options.insert(options.end(), settings.compile_options.begin(), settings.compile_options.end());
  const std::optional<std::string> asked = target.toolchain->target_asked_by(options);
  return asked ? parse_target(*asked) : target;
}

}  // namespace

Builder::Builder(const Op& op, Settings settings, std::unique_ptr<KernelSource> source)
    : op_(op),
      settings_(std::move(settings)),
      target_(target_for(op.info(), settings_)),
      compiler_(find_compiler()),
      source_(std::move(source)) {
  if (settings_.threads < 0 || settings_.threads > kMaxThreads) {
    bad_input("threads must be from 1 to {}, not {}", kMaxThreads, settings_.threads);
  }
  if (settings_.threads == 0) settings_.threads = std::min(usable_cores(), kMaxThreads);
  if (!target_.is_host()) settings_.threads = 1;

  Hasher hasher;
  hasher.add(op.info().id).add(target_.name).add(target_.architecture).add(target_.model);
  hasher.add(target_.toolchain->device_compiler_identity());
  hasher.add(generator_identity()).add(compiler_.identity);
  hasher.add(fmt::format("{} {} {}", settings_.threads, settings_.force_unknown,
                         settings_.cache == CacheMode::Cold));
  if (settings_.same_bits) hasher.add("same bits");
  for (const std::string& feature : target_.features) hasher.add(feature);
  for (const std::string& option : settings_.compile_options) hasher.add(option);
  build_id_ = hasher.hex();
}

Builder::~Builder() = default;

codegen::GeneratorOptions Builder::generator_options() const {
  return {.name = op_.info().identifier,
          .threads = settings_.threads,
          .force_unknown = settings_.force_unknown,
          .same_bits = settings_.same_bits,
          .has_reader = settings_.conditions.has_reader};
}

// A product's blocks are planned on the host, so constants would gain it nothing, and its compiles are slow.
codegen::TilingMode Builder::shipped_mode() const {
  const bool is_static = !settings_.force_unknown && op_.signature().symbols.empty();
  const bool has_products = is_static && target_.is_host() && op_.graph() && op_.work({}).product_flops > 0;
  return is_static && !has_products ? codegen::TilingMode::Frozen : codegen::TilingMode::Runtime;
}

const KernelSource& Builder::source() {
  if (!source_) source_ = op_.kernel_source(target_, generator_options());
  return *source_;
}

tuner::Space Builder::space(const SymbolValues& sizes) { return source().space(sizes); }

const std::string& Builder::scratch_folder() {
  if (!scratch_) scratch_ = std::make_unique<ScratchFolder>();
  return scratch_->path();
}

Builder::Compilers& Builder::compilers() {
  if (!compilers_) {
    target_.toolchain->require_device_compiler();
    compilers_ = std::make_unique<Compilers>(
        Compilers{CompilerPool(compiler_, scratch_folder()), write_includes(scratch_folder())});
    if (!target_.toolchain->traits.device_compiler.empty())
      compilers_->device =
          std::make_unique<CompilerPool>(CompilerInfo{false, target_.device}, scratch_folder());
  }
  return *compilers_;
}

std::vector<CompileResult> Builder::compile_in_two_steps(std::vector<CompileJob> jobs,
                                                         std::span<const codegen::Sources* const> sources) {
  std::vector<CompileJob> device_jobs;
  for (CompileJob& job : jobs) {
    CompileUnit& unit = job.units.back();
    const std::string image = unit.source + ".image.cpp";
    const std::vector<std::string> flags =
        device_flags(*sources[device_jobs.size()], compilers().include_folder);
    device_jobs.push_back({{{std::exchange(unit.source, image), image, flags}}});
  }
  std::vector<CompileResult> results = compilers().device->compile(device_jobs, settings_.cancelled);

  std::vector<CompileJob> host_jobs;
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (results[i].ok) host_jobs.push_back(std::move(jobs[i]));
  }
  const std::vector<CompileResult> linked = compilers().host.compile(host_jobs, settings_.cancelled);
  auto next = linked.begin();
  for (CompileResult& result : results) {
    if (result.ok && !(next++)->ok) result = next[-1];
  }
  return results;
}

std::vector<Library> Builder::build(std::span<const tuner::Config> configs, codegen::TilingMode mode) {
  warm_up();
  std::vector<codegen::Sources> sources;
  std::map<std::size_t, std::string> faults;  // of the generator, which cost only that candidate
  const KernelSource& generator = source();
  for (std::size_t i = 0; i < configs.size(); ++i) {
    try {
      codegen::Sources& one = sources.emplace_back(generator.sources(configs[i], mode));
      if (generator.can_join_sources()) one.device += std::exchange(one.host, "");
    } catch (const Error& error) {
      const bool ours = error.kind() == ErrorKind::Internal;
      if (!ours && error.kind() != ErrorKind::WorkFailed) throw;
      faults[i] = fmt::format("{}{}", ours ? "internal error in the generator: " : "", error.what());
    }
  }
  std::vector<Library> libraries = build(sources, generator.compiler_flags());
  for (const auto& [i, message] : faults) {
    libraries.insert(libraries.begin() + static_cast<std::ptrdiff_t>(i),
                     Library{{tuner::Status::Compile, message}});
  }
  return libraries;
}

std::vector<Library> Builder::build(std::span<const codegen::Sources> sources,
                                    const std::vector<std::string>& flags) {
  std::vector<std::string> hashes;
  std::vector<std::string> new_hashes;
  std::vector<CompileJob> jobs;
  std::vector<const codegen::Sources*> new_sources;
  for (const codegen::Sources& one : sources) {
    const std::string& hash = hashes.emplace_back(hash_of_build(one, flags));
    if (libraries_.contains(hash) || std::ranges::count(new_hashes, hash) > 0) continue;
    new_hashes.push_back(hash);
    new_sources.push_back(&one);
    jobs.push_back(write_job(hash, one, flags));
  }

  const std::vector<CompileResult> results = compilers().device
                                                 ? compile_in_two_steps(jobs, new_sources)
                                                 : compilers().host.compile(jobs, settings_.cancelled);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    Library& library = libraries_[new_hashes[i]];
    if (results[i].ok) {
      library.path = jobs[i].library;
      added_features_[library.path] = added_features(results[i].features, jobs[i]);
      library.resources = target_.toolchain->inspect(results[i].diagnostics, new_sources[i]->kernels);
      if (std::string excess = target_.toolchain->exceeded_limit(library.resources); !excess.empty())
        library.verdict = {tuner::Status::Compile, std::move(excess)};
    } else {
      library.verdict = failure(new_hashes[i], results[i].diagnostics);
    }
  }

  std::vector<Library> libraries;
  libraries.reserve(hashes.size());
  for (const std::string& hash : hashes) libraries.push_back(libraries_.at(hash));
  return libraries;
}

Library Builder::build_part(const tuner::Config& config, codegen::TilingMode mode, BuildPart part) {
  const codegen::Sources sources = sources_of(config, mode, part);
  std::vector<std::string> flags = source().compiler_flags();
  flags.emplace_back("-fvisibility=default");
  const std::string hash = hash_of_build(sources, flags);
  CompileJob job = write_job(hash, sources, flags);
  if (job.units.empty()) bad_input("{} has no source of its own for that stage", op_.info().identifier);
  job.is_part = true;
  const bool is_image = compilers().device && part == BuildPart::Device;
  if (is_image) job.units.front().flags = device_flags(sources, compilers().include_folder);
  CompilerPool& pool = is_image ? *compilers().device : compilers().host;
  const CompileResult result = pool.compile({&job, 1}, settings_.cancelled).front();
  if (!result.ok) return {failure(hash, result.diagnostics)};
  return {{}, job.library, target_.toolchain->inspect(result.diagnostics, sources.kernels)};
}

tuner::Verdict Builder::failure(const std::string& hash, const std::string& diagnostics) {
  // A full disk is no fault of the config's, and must not be logged as one.
  write_build_file(scratch_folder() + "/space", std::string(1 << 16, '\0'));
  std::string message = diagnostics;
  for (const std::string& folder :
       {scratch_folder() + "/" + hash + "/", compilers().include_folder + "/user/"}) {
    for (std::size_t at = 0; (at = message.find(folder, at)) != std::string::npos;)
      message.erase(at, folder.size());
  }
  if (source().user_files() != nullptr) {
    // The first lines only say that our source includes the user's.
    while (message.starts_with("In file included from ") && message.find('\n') != std::string::npos)
      message.erase(0, message.find('\n') + 1);
  } else if (target_.is_host() && !compiler_.built_in &&
             compiler_.program.find("clang") == std::string::npos) {
    message.insert(
        0, fmt::format("(compiled with {}; generated CPU kernels need Clang, see `autotune doctor`)\n",
                       compiler_.program));
  }
  message.resize(std::min(message.size(), kMaxDiagnosticsBytes));
  message.erase(message.find_last_not_of('\n') + 1);
  return {tuner::Status::Compile, message};
}

}  // namespace autotune::driver
