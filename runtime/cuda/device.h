// A GPU in use: its primary context, the modules loaded into it, and its memory.
#pragma once

#include <autotune/kernel_abi.h>

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

#include "runtime/cuda/driver_api.h"

namespace autotune::cuda {

// What kernel libraries launch through. Any threads may use it at once.
class Device : public AutotuneDevice {
 public:
  // Shares the primary context with the host program. Throws Unavailable.
  explicit Device(int ordinal);
  ~Device();
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // Makes the context current on this thread, and afterwards restores what was.
  class Current {
   public:
    explicit Current(const Device& device);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    bool pushed_ = false;
  };

  int ordinal() const { return ordinal_; }
  const GpuInfo& info() const { return info_; }
  // The device must be Current while a library runs with it.
  AutotuneKernelContext kernel_context(void* stream) const {
    return {nullptr, nullptr, stream, static_cast<const AutotuneDevice*>(this)};
  }
  // Why this thread's latest launch gave AUTOTUNE_KERNEL_DEVICE_ERROR.
  static const std::string& launch_failure();
  // A status that a finished kernel has left since the last call, or OK. Waits for nothing.
  int take_status() const;
  std::int64_t launches() const { return launches_.load(std::memory_order_relaxed); }

 private:
  struct Loaded {
    Module module = nullptr;
    std::map<std::string, Function, std::less<>> functions;
  };

  static autotune_i32 launch_for_library(const AutotuneKernelContext* context, const AutotuneLaunch* request);
  static autotune_i32 set_variable_for_library(const AutotuneKernelContext* context,
                                               const AutotuneDeviceImage* image, const char* name,
                                               const void* from, autotune_i64 bytes);
  Loaded& load(const AutotuneDeviceImage& image) const;  // with the mutex held
  Function function_for(const AutotuneLaunch& request) const;
  void close();

  int ordinal_;
  GpuInfo info_;
  int handle_ = 0;
  Context context_ = nullptr;
  int* status_word_ = nullptr;  // host memory that the GPU can write, so that reading it needs no copy
  mutable std::mutex mutex_;
  mutable std::map<std::int64_t, Loaded> modules_;
  mutable std::atomic<std::int64_t> launches_ = 0;
};

inline void* as_pointer(Address address) { return reinterpret_cast<void*>(address); }

// Device memory. The device must outlive it.
class Buffer {
 public:
  Buffer(const Device& device, std::size_t bytes);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  Address address() const { return address_; }
  std::size_t size() const { return size_; }

 private:
  const Device& device_;
  std::size_t size_;
  Address address_ = 0;
};

// Memory for the work that is queued on a stream while this lives. The device must be Current.
class StreamBuffer {
 public:
  StreamBuffer(std::size_t bytes, void* stream);
  ~StreamBuffer();
  StreamBuffer(const StreamBuffer&) = delete;
  StreamBuffer& operator=(const StreamBuffer&) = delete;

  void* data() const { return as_pointer(address_); }

 private:
  Stream stream_;
  Address address_ = 0;
};

// 90 for "cuda:sm_90"; 0 for any other kind of text.
int target_architecture(std::string_view target);

}  // namespace autotune::cuda
