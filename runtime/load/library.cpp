#include "runtime/load/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/load/abi_check.h"
#include "runtime/system/files.h"

namespace autotune {

KernelLibrary::KernelLibrary(const std::string& path)
    : KernelLibrary(path, try_read_file(path).value_or("")) {}

KernelLibrary::KernelLibrary(const std::string& path, std::string_view contents) {
  for (const auto why_not : {why_architecture_differs, why_abi_is_unknown}) {
    if (const std::string why = why_not(contents); !why.empty())
      fail(ErrorKind::WorkFailed, "{} {}", path, why);
  }
  // Without a slash, the loader would search the system's folders.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) fail(ErrorKind::WorkFailed, "cannot load a kernel: {}", dlerror());
  if (const void* found = dlsym(handle_, AUTOTUNE_KERNEL_SYMBOL)) {
    Dl_info info;
    void* entry = nullptr;
    const bool is_whole = dladdr1(found, &info, &entry, RTLD_DL_SYMENT) != 0 && entry != nullptr &&
                          static_cast<const Elf64_Sym*>(entry)->st_size >= sizeof descriptor_;
    std::memcpy(&descriptor_, found,
                is_whole ? sizeof descriptor_ : offsetof(AutotuneKernelDescriptor, packing));
  }
  if (descriptor_.abi_version != AUTOTUNE_KERNEL_ABI_VERSION || descriptor_.tiling == nullptr ||
      descriptor_.run == nullptr || descriptor_.tiling_bytes < 0) {
    dlclose(handle_);
    fail(ErrorKind::WorkFailed, "{} is not a kernel library of ABI version {}", path,
         AUTOTUNE_KERNEL_ABI_VERSION);
  }
  team_size_ = reinterpret_cast<int (*)()>(dlsym(handle_, "omp_get_max_threads"));
  if (team_size_ != nullptr)
    set_team_size_ = reinterpret_cast<void (*)(int)>(dlsym(handle_, "omp_set_num_threads"));
}

KernelLibrary::~KernelLibrary() { dlclose(handle_); }

bool KernelLibrary::spares(int input) const {
  for (const autotune_i32* spared = descriptor_.spared_inputs; spared != nullptr && *spared >= 0; ++spared) {
    if (*spared == input) return true;
  }
  return false;
}

std::vector<std::int64_t> KernelLibrary::ordered_knobs(const KnobValues& config) const {
  std::vector<std::int64_t> values;
  for (int i = 0; i < descriptor_.knob_count; ++i) {
    const auto found = config.find(descriptor_.knob_names[i]);
    if (found == config.end()) {
      fail(ErrorKind::WorkFailed, "the config has no value for the knob {}", descriptor_.knob_names[i]);
    }
    values.push_back(found->second);
  }
  return values;
}

Tiling KernelLibrary::tiling(std::span<const std::int64_t> symbols, const KnobValues& config) const {
  if (std::ssize(symbols) != descriptor_.symbol_count) {
    fail(ErrorKind::WorkFailed, "the kernel takes {} symbols, not {}", descriptor_.symbol_count,
         symbols.size());
  }
  Tiling tiling;
  tiling.words.resize(descriptor_.tiling_bytes / sizeof(std::int64_t) + 1);
  const int status =
      descriptor_.tiling(symbols.data(), ordered_knobs(config).data(), tiling.words.data(), &tiling.needs);
  if (status != AUTOTUNE_KERNEL_OK) fail(ErrorKind::WorkFailed, "{}", kernel_status_text(status));
  return tiling;
}

const char* kernel_status_text(int status) {
  switch (status) {
    case AUTOTUNE_KERNEL_OK:
      return "no error";
    case AUTOTUNE_KERNEL_BAD_INDEX:
      return "an index is out of range";
    case AUTOTUNE_KERNEL_DIVISION_BY_ZERO:
      return "an integer division by zero";
    case AUTOTUNE_KERNEL_BAD_TILING:
      return "the kernel refused these sizes or knobs";
    case AUTOTUNE_KERNEL_DEVICE_ERROR:
      return "the device reported an error";
    case AUTOTUNE_KERNEL_MISALIGNED:
      return "a tensor lacks the alignment that the kernel's spec asks for";
    default:
      return "the kernel returned an unknown status";
  }
}

}  // namespace autotune
