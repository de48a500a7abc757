#include "runtime/device/host.h"

#include <sys/mman.h>

#include <cstring>
#include <new>

#include "runtime/device/device_kinds.h"
#include "runtime/system/cpu.h"
#include "runtime/system/thread_pool.h"

namespace autotune {
namespace {

constexpr std::align_val_t kHostAlignment{AUTOTUNE_BUFFER_ALIGNMENT};

std::string best_cpu_level(int /*ordinal*/) {
  for (const std::string level : {"x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64", "aarch64"}) {
    if (missing_cpu_features(*cpu_level_features(level)).empty()) return "cpu:" + level;
  }
  return "cpu";
}

}  // namespace

void* Host::allocate(std::size_t bytes) const {
  void* const memory = ::operator new(bytes, kHostAlignment);
  // As NumPy does for its own arrays, so that a copy of one is no slower to read.
  constexpr std::uintptr_t kHugePage = 2 << 20;
  const auto begin = reinterpret_cast<std::uintptr_t>(memory);
  if (const std::uintptr_t first = (begin / kHugePage + 1) * kHugePage; first + kHugePage <= begin + bytes)
    madvise(reinterpret_cast<void*>(first), begin + bytes - first, MADV_HUGEPAGE);
  return memory;
}

void Host::release(void* memory) const { ::operator delete(memory, kHostAlignment); }

void Host::copy(void* to, const void* from, std::size_t bytes, void* /*after_stream*/) const {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

void Host::clear(void* to, std::size_t bytes) const { std::memset(to, 0, bytes); }

AutotuneKernelContext Host::context(const AutotuneRunOptions& options, int threads) const {
  return options.parallel_for != nullptr ? AutotuneKernelContext{options.parallel_for, options.pool}
                                         : cpu_context(threads);
}

const DeviceKind kHostKind = {
    .name = "cpu",
    .dlpack_type = kDLCPU,
    .noun = "the CPU",
    .open = [](int) -> std::shared_ptr<const Device> { return std::make_shared<Host>(); },
    .portable_target = best_cpu_level,
    .keep_runnable = [](std::vector<Manifest>&, int,
                        std::vector<std::string>&) {}};  // the store knows the CPU

}  // namespace autotune
