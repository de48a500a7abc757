// The builder's files and flags.
#include <fmt/format.h>

#include <algorithm>

#include "codegen/stages_text.h"
#include "driver/jit/builder.h"
#include "driver/spec/toolchain.h"
#include "runtime/base/hash.h"

namespace autotune::driver {
namespace {

void append(std::vector<std::string>& flags, const std::vector<std::string>& more) {
  flags.insert(flags.end(), more.begin(), more.end());
}

bool sets_standard(const std::string& flag) {
  return flag.starts_with("-std=") || flag.starts_with("--std=");
}

}  // namespace

std::string Builder::hash_of_build(const codegen::Sources& sources, const std::vector<std::string>& flags) {
  Hasher hasher;
  hasher.add(sources.tiling_header).add(sources.host).add(sources.device);
  for (const std::string& flag : flags) hasher.add(flag);
  return hasher.hex();
}

codegen::Sources Builder::sources_of(const tuner::Config& config, codegen::TilingMode mode,
                                     BuildStage stage) {
  codegen::Sources sources = source().sources(config, mode);
  if (stage == BuildStage::Host) sources.device.clear();
  if (stage == BuildStage::Device) sources.host.clear();
  return sources;
}

std::string Builder::write_includes(const std::string& folder) {
  std::string include_folder = write_embedded_headers(folder);
  if (const UserFiles* files = source().user_files()) {
    for (const auto& [path, text] : files->texts) write_build_file(include_folder + "/" + path, text);
  }
  return include_folder;
}

std::vector<std::string> Builder::include_flags(const std::string& include_folder) {
  std::vector<std::string> flags = {"-I" + include_folder};
  if (const UserFiles* files = source().user_files()) {
    for (const std::string& folder : files->include_folders)
      flags.push_back(fmt::format("-I{}/{}", include_folder, folder));
  }
  return flags;
}

// A spec has its own copies of what it reads from the options' folders.
std::vector<std::string> Builder::own_options() const {
  if (!op_.info().is_users_kernel()) return settings_.compile_options;
  return without_header_folders(settings_.compile_options, [](const std::string&) { return true; });
}

std::vector<std::string> Builder::host_flags(const std::vector<std::string>& own,
                                             const std::string& include_folder) {
  std::vector<std::string> flags = {"-fPIC", "-fvisibility=hidden", "-fno-stack-protector"};
  append(flags, target_.compiler_flags);
  append(flags, include_flags(include_folder));
  append(flags, own);
  for (const std::string& option : own_options()) {
    // With a GPU the options are for NVRTC, but both sides must see the same macros and headers.
    if (!target_.is_cuda() || option.starts_with("-D") || option.starts_with("-I")) flags.push_back(option);
  }
  return flags;
}

std::vector<std::string> Builder::device_flags(const std::string& include_folder) {
  std::vector<std::string> flags = {fmt::format("--gpu-architecture=sm_{}", target_.cuda.architecture)};
  append(flags, include_flags(include_folder));
  append(flags, source().device_flags());
  if (std::ranges::any_of(settings_.compile_options, sets_standard)) std::erase_if(flags, sets_standard);
  // NVRTC always optimises, and refuses to be told so.
  std::ranges::copy_if(own_options(), std::back_inserter(flags),
                       [](const std::string& option) { return !option.starts_with("-O"); });
  return flags;
}

CompileJob Builder::write_job(const std::string& hash, const codegen::Sources& sources,
                              const std::vector<std::string>& flags) {
  const std::string folder = scratch_folder() + "/" + hash;
  CompileJob job{.library = folder + ".so", .has_all_headers = op_.info().is_users_kernel()};
  for (const std::string& unit : write_sources(folder, op_.info().identifier, sources, target_.is_cuda())) {
    job.units.push_back({unit, unit + ".o", host_flags(flags, toolchain().include_folder)});
  }
  if (const UserFiles* files = source().user_files()) {
    job.link_cxx_library = true;
    job.link_flags = files->link_flags;
  }
  return job;
}

std::string Builder::keep_folder(const tuner::Config& config, codegen::TilingMode mode, BuildStage stage) {
  const codegen::Sources sources = sources_of(config, mode, stage);
  const std::vector<std::string> flags = host_flags(source().compiler_flags(), "include");
  const std::string hash = Hasher().add(op_.info().id).add(hash_of_build(sources, flags)).hex();
  std::string folder = fmt::format("{}/{}-{:.12}", settings_.output_path, op_.info().identifier, hash);
  write_sources(folder, op_.info().identifier, sources, target_.is_cuda());
  write_includes(folder);
  if (const codegen::Graph* graph = op_.graph()) {
    codegen::Config knobs;
    for (const auto& [name, value] : config) knobs[name] = std::get<std::int64_t>(value);
    write_build_file(folder + "/stages.txt",
                     target_.is_cuda() ? codegen::stages_text(*graph, target_.cuda, knobs)
                                       : codegen::stages_text(*graph, target_.cpu, settings_.threads, knobs));
  }
  write_build_file(folder + "/compile_flags.txt", fmt::format("{}\n", fmt::join(flags, "\n")));
  if (target_.is_cuda() && stage != BuildStage::Host) {
    write_build_file(folder + "/device/nvrtc_flags.txt",
                     fmt::format("{}\n", fmt::join(device_flags("include"), "\n")));
  }
  return folder;
}

}  // namespace autotune::driver
