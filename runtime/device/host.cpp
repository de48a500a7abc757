// This machine's CPU, as a Device.
#include <sys/mman.h>

#include <cstring>
#include <new>

#include "runtime/device/device_kinds.h"
#include "runtime/system/cpu.h"
#include "runtime/system/thread_pool.h"

namespace autotune {
namespace {

class Host final : public Device {
 public:
  Host() : Device({kDLCPU, 0}) {}

  void* allocate(std::size_t bytes) const override {
    void* const memory = ::operator new(bytes, kAlignment);
    // As NumPy does for its own arrays, so that a copy of one is no slower to read.
    constexpr std::uintptr_t kHugePage = 2 << 20;
    const auto begin = reinterpret_cast<std::uintptr_t>(memory);
    if (const std::uintptr_t first = (begin / kHugePage + 1) * kHugePage; first + kHugePage <= begin + bytes)
      madvise(reinterpret_cast<void*>(first), begin + bytes - first, MADV_HUGEPAGE);
    return memory;
  }
  void release(void* memory) const override { ::operator delete(memory, kAlignment); }
  void write(void* to, const void* host, std::size_t bytes) const override { copy(to, host, bytes, nullptr); }
  void read(void* host, const void* from, std::size_t bytes) const override {
    copy(host, from, bytes, nullptr);
  }
  void copy(void* to, const void* from, std::size_t bytes, void* /*after_stream*/) const override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }
  void clear(void* to, std::size_t bytes) const override { std::memset(to, 0, bytes); }

  AutotuneKernelContext context(const AutotuneRunOptions& options, int threads) const override {
    return options.parallel_for != nullptr ? AutotuneKernelContext{options.parallel_for, options.pool}
                                           : cpu_context(threads);
  }

 private:
  static constexpr std::align_val_t kAlignment{AUTOTUNE_BUFFER_ALIGNMENT};
};

std::string best_cpu_level(int /*ordinal*/) {
  for (const std::string level : {"x86-64-v4", "x86-64-v3", "x86-64-v2", "x86-64"}) {
    if (host_cpu().architecture == "x86-64" && missing_cpu_features(*cpu_level_features(level)).empty())
      return "cpu:" + level;
  }
  return "cpu";
}

}  // namespace

const DeviceKind kHostKind = {
    .name = "cpu",
    .dlpack_type = kDLCPU,
    .noun = "the CPU",
    .open = [](int) -> std::shared_ptr<const Device> { return std::make_shared<Host>(); },
    .portable_target = best_cpu_level,
    .keep_runnable = [](std::vector<Manifest>&, int,
                        std::vector<std::string>&) {}};  // the store knows the CPU

}  // namespace autotune
