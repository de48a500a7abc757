// The scratch memory of one call: the caller's, or else the thread's own, or on an accelerator the stream's.
#pragma once

#include "runtime/execute/executable.h"

namespace autotune {

// While it lives, the device is Current.
class Workspace {
 public:
  // Throws BadInput if the caller's will not do. One that `may_be_outgrown` was sized for a kernel that has
  // been replaced, and is then passed over.
  Workspace(const Device& device, const CheckedCall& call, std::size_t bytes, bool may_be_outgrown)
      : device_(device), current_(device), stream_(call.options.stream) {
    if (call.options.workspace == nullptr && device.is_host() && call.trace == nullptr) {
      data_ = call.frame.workspace.reserve(bytes);
    } else {
      find_memory(call, bytes, may_be_outgrown);
    }
  }
  ~Workspace() {
    if (is_borrowed_) device_.give_back(data_, stream_);
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  void* data() const { return data_; }

 private:
  void find_memory(const CheckedCall& call, std::size_t bytes, bool may_be_outgrown);

  const Device& device_;
  Device::Current current_;
  void* stream_;
  void* data_ = nullptr;
  bool is_borrowed_ = false;
  profile::BufferLife life_;
};

// Throws BadInput if the options have a workspace that is smaller.
void require_workspace(const AutotuneRunOptions& options, std::size_t bytes);

}  // namespace autotune
