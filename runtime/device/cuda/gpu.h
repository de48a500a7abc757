// An NVIDIA GPU in use: its primary context, the modules loaded into it, and its memory.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string_view>

#include "runtime/device/cuda/driver_api.h"
#include "runtime/device/device_kinds.h"

namespace autotune::cuda {

extern const DeviceKind kGpuKind;

class Gpu final : public Device, private AutotuneDevice {
 public:
  // Shares the primary context with the host program. Throws Unavailable.
  explicit Gpu(int ordinal);
  ~Gpu() override;

  const GpuInfo& info() const { return info_; }
  std::int64_t launches() const { return launches_.load(std::memory_order_relaxed); }

  void* allocate(std::size_t bytes) const override;
  void release(void* memory) const override;
  void write(void* to, const void* host, std::size_t bytes) const override;
  void read(void* host, const void* from, std::size_t bytes) const override;
  void copy(void* to, const void* from, std::size_t bytes, void* after_stream) const override;
  void clear(void* to, std::size_t bytes) const override;

  AutotuneKernelContext context(const AutotuneRunOptions& options, int /*threads*/) const override {
    return {nullptr, nullptr, options.stream, static_cast<const AutotuneDevice*>(this)};
  }
  void* borrow(std::size_t bytes, void* stream) const override;
  void give_back(void* memory, void* stream) const override;
  void wait(void* stream) const override;
  bool can_replay_on(void* stream) const override { return !is_capturing(stream); }
  std::unique_ptr<Recording> record(const std::function<void(void* stream)>& queue) const override;
  int take_status() const override;
  std::string launch_failure() const override;

  Mark mark(void* stream) const override;
  void wait_for_mark(Mark mark) const override;
  std::optional<std::int64_t> elapsed_ns(Mark from, Mark to) const override;
  void release_mark(Mark mark) const override;

 private:
  class RecordedGraph;
  struct Entry {
    Function function = nullptr;
    int most_shared_bytes = 0;  // that a launch may ask for: at first, 48 KB less the kernel's own
  };
  struct Loaded {
    Module module = nullptr;
    std::map<std::string, Entry, std::less<>> entries;
  };

  bool enter() const override;
  void leave() const override;
  static autotune_i32 launch_for_library(const AutotuneKernelContext* context, const AutotuneLaunch* request);
  static autotune_i32 set_variable_for_library(const AutotuneKernelContext* context,
                                               const AutotuneDeviceImage* image, const char* name,
                                               const void* from, autotune_i64 bytes);
  Loaded& load(const AutotuneDeviceImage& image) const;  // with the mutex held
  Function function_for(const AutotuneLaunch& request) const;
  bool is_capturing(void* stream) const;
  void close();

  GpuInfo info_;
  int handle_ = 0;
  Context context_ = nullptr;
  std::shared_ptr<CUmemPoolHandle_st> pool_;  // null if the GPU has no pools
  int* status_word_ = nullptr;  // host memory that the GPU can write, so that reading it needs no copy
  mutable std::mutex mutex_;
  mutable std::map<std::int64_t, Loaded> modules_;
  mutable std::atomic<std::int64_t> launches_ = 0;
};

inline void* as_pointer(Address address) { return reinterpret_cast<void*>(address); }
inline Address as_address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

}  // namespace autotune::cuda
