// Where kernels run and tensors live: this machine's CPU, or an accelerator that is open for use.
#pragma once

#include <autotune/runtime.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace autotune {

// Any threads may use one at once. Methods throw Unavailable when memory runs out, and else WorkFailed.
class Device {
 public:
  explicit Device(DLDevice id) : id_(id) {}
  virtual ~Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  DLDevice id() const { return id_; }
  // Whether its memory is the process's own, and its work is done when a call returns.
  bool is_host() const { return id_.device_type == kDLCPU; }

  // Memory. Each transfer is done on return.
  virtual void* allocate(std::size_t bytes) const = 0;
  virtual void release(void* memory) const = 0;
  virtual void write(void* to, const void* host, std::size_t bytes) const = 0;
  virtual void read(void* host, const void* from, std::size_t bytes) const = 0;
  virtual void copy(void* to, const void* from, std::size_t bytes, void* after_stream) const = 0;
  virtual void clear(void* to, std::size_t bytes) const = 0;

  // What a library launches through, or shares its tasks by. The device must be Current while it runs.
  virtual AutotuneKernelContext context(const AutotuneRunOptions& options, int threads) const = 0;

  // The rest is for a device that queues its work on streams.

  // Directs this thread's calls to the device, and afterwards restores what was.
  class Current {
   public:
    explicit Current(const Device& device) : left_(!device.is_host() && device.enter() ? &device : nullptr) {}
    ~Current() {
      if (left_ != nullptr) left_->leave();
    }
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    const Device* left_;
  };

  // Memory for the work that is queued on the stream between the two calls. The device must be Current.
  virtual void* borrow(std::size_t bytes, void* /*stream*/) const { return allocate(bytes); }
  virtual void give_back(void* memory, void* /*stream*/) const { release(memory); }

  // Work that can be queued again at the cost of one launch. It is for one thread at a time.
  class Recording {
   public:
    virtual ~Recording() = default;
    virtual void replay(void* stream) const = 0;
  };
  // The device must be Current for these, and for a replay.
  virtual bool can_replay_on(void* /*stream*/) const { return false; }
  // Of what `queue` puts on the stream that it is given, none of which runs. Null if that fails.
  virtual std::unique_ptr<Recording> record(const std::function<void(void* stream)>& /*queue*/) const {
    return nullptr;
  }

  virtual void wait(void* /*stream*/) const {}
  // A status that a finished kernel has left since the last call, or OK. Waits for nothing.
  virtual int take_status() const { return AUTOTUNE_KERNEL_OK; }
  // Why this thread's latest launch gave AUTOTUNE_KERNEL_DEVICE_ERROR.
  virtual std::string launch_failure() const { return "the device reported an error"; }

  // The time of this thread's launches since the last call, where the device's own clock leaves out
  // transfers.
  virtual std::optional<std::int64_t> take_busy_ns() const { return std::nullopt; }

  // A moment in a stream's work. None of these throws: a mark that has no time is null.
  using Mark = void*;
  virtual Mark mark(void* /*stream*/) const { return nullptr; }
  virtual void wait_for_mark(Mark /*mark*/) const {}
  virtual std::optional<std::int64_t> elapsed_ns(Mark /*from*/, Mark /*to*/) const { return std::nullopt; }
  virtual void release_mark(Mark /*mark*/) const {}

 private:
  // Returns whether there is anything for leave() to restore.
  virtual bool enter() const { return false; }
  virtual void leave() const {}

  DLDevice id_;
};

// Uninitialised memory of a device, which it keeps open. Its address is never null.
class DeviceBuffer {
 public:
  DeviceBuffer() = default;
  DeviceBuffer(const std::shared_ptr<const Device>& device, std::size_t bytes)
      : data_(device->allocate(bytes + (bytes == 0 ? 1 : 0)), Release{device}), size_(bytes) {}

  void* data() const { return data_.get(); }
  std::size_t size() const { return size_; }

 private:
  struct Release {
    std::shared_ptr<const Device> device;
    void operator()(void* memory) const { device->release(memory); }
  };

  std::unique_ptr<void, Release> data_;
  std::size_t size_ = 0;
};

}  // namespace autotune
