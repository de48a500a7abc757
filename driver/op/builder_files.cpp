// The builder's files and flags.
#include <fmt/format.h>

#include <algorithm>

#include "driver/op/builder.h"
#include "runtime/base/hash.h"

namespace autotune::driver {
namespace {

void append(std::vector<std::string>& flags, const std::vector<std::string>& more) {
  flags.insert(flags.end(), more.begin(), more.end());
}

}  // namespace

std::string Builder::hash_of_build(const codegen::Sources& sources, const std::vector<std::string>& flags) {
  Hasher hasher;
  hasher.add(sources.tiling_header).add(sources.host).add(sources.device);
  for (const auto* some : {&flags, &sources.host_flags, &sources.device_flags}) {
    for (const std::string& flag : *some) hasher.add(flag);
  }
  return hasher.hex();
}

codegen::Sources Builder::sources_of(const tuner::Config& config, codegen::TilingMode mode, BuildPart part) {
  codegen::Sources sources = source().sources(config, mode);
  if (part == BuildPart::Host) sources.device.clear();
  if (part == BuildPart::Device) sources.host.clear();
  return sources;
}

// Writes host/ and device/, and returns the paths of the files to compile.
std::vector<std::string> Builder::write_sources(const std::string& folder,
                                                const codegen::Sources& sources) const {
  std::vector<std::string> units;
  const auto write_side = [&](std::string_view side, const std::string& ending, const std::string& text) {
    if (text.empty()) return;
    const std::string stem = fmt::format("{}/{}/{}_", folder, side, op_.info().identifier);
    write_build_file(stem + "tiling_data.h", sources.tiling_header);
    write_build_file(units.emplace_back(stem + ending), text);
  };
  write_side("host", "tiling_func.cpp", sources.host);
  write_side("device", fmt::format("op_kernel.{}", target_.toolchain->traits.kernel_suffix), sources.device);
  return units;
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

std::vector<std::string> Builder::host_flags(const codegen::Sources& sources,
                                             const std::vector<std::string>& own,
                                             const std::string& include_folder) {
  std::vector<std::string> flags = {"-fPIC", "-fvisibility=hidden", "-fno-stack-protector"};
  append(flags, target_.toolchain->traits.host_flags);
  append(flags, include_flags(include_folder));
  append(flags, own);
  append(flags, sources.host_flags);
  for (const std::string& option : source().own_options(settings_.compile_options)) {
    // The options are for the device compiler if there is one, but both sides must see the same macros and
    // headers.
    if (target_.is_host() || option.starts_with("-D") || option.starts_with("-I")) flags.push_back(option);
  }
  return flags;
}

std::vector<std::string> Builder::device_flags(const codegen::Sources& sources,
                                               const std::string& include_folder) {
  std::vector<std::string> options = sources.device_flags;
  append(options, source().own_options(settings_.compile_options));
  return target_.toolchain->device_flags(include_flags(include_folder), source().device_flags(), options);
}

CompileJob Builder::write_job(const std::string& hash, const codegen::Sources& sources,
                              const std::vector<std::string>& flags) {
  const std::string folder = scratch_folder() + "/" + hash;
  CompileJob job{.library = folder + ".so",
                 .has_all_headers = op_.info().is_users_kernel(),
                 .foreign_triple = target_.toolchain->traits.foreign_triple};
  for (const std::string& unit : write_sources(folder, sources)) {
    job.units.push_back({unit, unit + ".o", host_flags(sources, flags, compilers().include_folder)});
  }
  if (const UserFiles* files = source().user_files()) {
    job.link_cxx_library = true;
    job.link_flags = files->link_flags;
  }
  return job;
}

std::string Builder::keep_folder(const tuner::Config& config, codegen::TilingMode mode, BuildPart part) {
  const codegen::Sources sources = sources_of(config, mode, part);
  const std::vector<std::string> flags = host_flags(sources, source().compiler_flags(), "include");
  const std::string hash = Hasher().add(op_.info().id).add(hash_of_build(sources, flags)).hex();
  std::string folder = fmt::format("{}/{}-{:.12}", settings_.output_path, op_.info().identifier, hash);
  write_sources(folder, sources);
  write_includes(folder);
  if (const std::string stages = source().stages_text(config); !stages.empty())
    write_build_file(folder + "/stages.txt", stages);
  write_build_file(folder + "/compile_flags.txt", fmt::format("{}\n", fmt::join(flags, "\n")));
  if (const std::string_view name = target_.toolchain->traits.device_compiler;
      !name.empty() && part != BuildPart::Host) {
    write_build_file(fmt::format("{}/device/{}_flags.txt", folder, name),
                     fmt::format("{}\n", fmt::join(device_flags(sources, "include"), "\n")));
  }
  return folder;
}

}  // namespace autotune::driver
