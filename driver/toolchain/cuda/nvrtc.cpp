#include "driver/toolchain/cuda/nvrtc.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>

#include "driver/core/folders.h"
#include "driver/core/worker.h"
#include "driver/toolchain/device_image.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/system/environment.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

struct Nvrtc {
#define AUTOTUNE_NVRTC_MEMBER(member, symbol, ...) int (*member)(__VA_ARGS__) = nullptr;
  AUTOTUNE_NVRTC_FUNCTIONS(AUTOTUNE_NVRTC_MEMBER)
#undef AUTOTUNE_NVRTC_MEMBER
  NvrtcInfo info;
};

void* open_nvrtc() {
  if (const std::string path = environment_path("AUTOTUNE_NVRTC"); !path.empty()) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) fail(ErrorKind::Unavailable, "AUTOTUNE_NVRTC does not load: {}", dlerror());
    return library;
  }
  std::vector<std::string> folders;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const std::string root = environment_path(variable); !root.empty())
      folders.push_back(root + "/lib64/");
  }
  folders.insert(folders.end(), {"", "/usr/local/cuda/lib64/"});
  // NVIDIA's wheels lie beside ours, which holds autotune/libexec/autotune/WORKER.
  if (const std::optional<std::string> worker = find_worker(kWorkerProgram)) {
    const std::string packages = std::filesystem::weakly_canonical(*worker).parent_path() / "../../..";
    folders.insert(folders.end(), {packages + "/nvidia/cu13/lib/", packages + "/nvidia/cuda_nvrtc/lib/"});
  }
  for (const std::string& folder : folders) {
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"}) {
      if (void* library = dlopen((folder + name).c_str(), RTLD_LAZY | RTLD_LOCAL)) return library;
    }
  }
  fail(ErrorKind::Unavailable,
       "NVRTC was not found: pip install 'autotune-kernels[cuda]', or install the CUDA toolkit, or set "
       "CUDA_HOME to it or AUTOTUNE_NVRTC to libnvrtc.so");
}

Nvrtc load_nvrtc() {
  void* library = open_nvrtc();
  const auto find = [&](const char* symbol) {
    void* address = dlsym(library, symbol);
    if (address == nullptr) fail(ErrorKind::Unavailable, "this NVRTC is too old: it lacks {}", symbol);
    return address;
  };
  Nvrtc nvrtc;
#define AUTOTUNE_NVRTC_FIND(member, symbol, ...) \
  nvrtc.member = reinterpret_cast<decltype(nvrtc.member)>(find(#symbol));
  AUTOTUNE_NVRTC_FUNCTIONS(AUTOTUNE_NVRTC_FIND)
#undef AUTOTUNE_NVRTC_FIND

  NvrtcInfo& info = nvrtc.info;
  int count = 0;
  nvrtc.version(&info.major, &info.minor);
  nvrtc.architecture_count(&count);
  info.architectures.resize(count);
  nvrtc.architectures(info.architectures.data());
  if (Dl_info where; dladdr(find("nvrtcVersion"), &where) != 0) info.path = where.dli_fname;
  // NVRTC opens its builtins by name alone, which finds them only if they are on the loader's path or loaded.
  const std::string folder = info.path.substr(0, info.path.rfind('/'));
  dlopen(fmt::format("{}/libnvrtc-builtins.so.{}.{}", folder, info.major, info.minor).c_str(),
         RTLD_LAZY | RTLD_LOCAL);
  return nvrtc;
}

const Nvrtc& loaded_nvrtc() {
  static const Nvrtc kNvrtc = load_nvrtc();
  return kNvrtc;
}

}  // namespace

std::string NvrtcInfo::architecture_list() const {
  return fmt::format("sm_{}", fmt::join(architectures, ", sm_"));
}

const NvrtcInfo& nvrtc_info() { return loaded_nvrtc().info; }

CompileResult run_nvrtc(const CompileJob& job) {
  constexpr std::string_view kArchitectureFlag = "--gpu-architecture=sm_";
  const Nvrtc& nvrtc = loaded_nvrtc();
  const CompileUnit& unit = job.units.at(0);
  const std::string include_own_folder = "-I" + unit.source.substr(0, unit.source.rfind('/'));
  std::vector<const char*> options{"--ptxas-options=-v", include_own_folder.c_str()};
  // Its own cache would start the driver, and a hit would come with no report.
  if (std::pair(nvrtc.info.major, nvrtc.info.minor) >= std::pair(12, 9)) options.push_back("--no-cache");
  int architecture = 0;
  std::vector<std::string> entries;
  for (const std::string& flag : unit.flags) {
    if (flag.starts_with(kEntryFlag)) {
      entries.push_back(flag.substr(kEntryFlag.size()));
      continue;
    }
    options.push_back(flag.c_str());
    if (flag.starts_with(kArchitectureFlag)) architecture = std::stoi(flag.substr(kArchitectureFlag.size()));
  }

  NvrtcProgram program = nullptr;
  const std::string name = unit.source.substr(unit.source.rfind('/') + 1);
  if (nvrtc.create(&program, try_read_file(unit.source).value_or("#error unreadable").c_str(), name.c_str(),
                   0, nullptr, nullptr) != 0)
    return {false, "NVRTC could not make a program"};
  const std::unique_ptr<NvrtcProgram, decltype(nvrtc.destroy)> owner(&program, nvrtc.destroy);
  const auto fetch = [&](auto get_size, auto get_bytes) {
    std::size_t size = 0;
    std::string bytes(get_size(program, &size) == 0 ? size : 0, '\0');
    if (size == 0 || get_bytes(program, bytes.data()) != 0) bytes.clear();
    return bytes;
  };
  const auto text = [](const std::string& bytes) { return bytes.substr(0, bytes.find('\0')); };

  for (const std::string& entry : entries) nvrtc.add_name(program, entry.c_str());
  const int status = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  CompileResult result{status == 0, text(fetch(nvrtc.log_size, nvrtc.log))};
  if (!result.ok) return result;
  const std::string cubin = fetch(nvrtc.cubin_size, nvrtc.cubin);
  if (cubin.empty()) return {false, "NVRTC made no machine code"};
  for (std::string& entry : entries) {
    const char* symbol = nullptr;
    if (nvrtc.lowered_name(program, entry.c_str(), &symbol) != 0) return {false, "NVRTC made no " + entry};
    // The report is read by the name that the caller knows.
    const std::string heading = fmt::format("entry function '{}'", symbol);
    if (const std::size_t at = result.diagnostics.find(heading); at != std::string::npos)
      result.diagnostics.replace(at, heading.size(), fmt::format("entry function '{}'", entry));
    entry = symbol;
  }
  write_build_file(unit.object,
                   image_source(architecture, cubin, text(fetch(nvrtc.ptx_size, nvrtc.ptx)), entries));
  if (!job.library.empty()) write_build_file(job.library, cubin);
  return result;
}

}  // namespace autotune::driver
