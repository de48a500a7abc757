// This machine's CPU, as a Device.
#pragma once

#include "runtime/device/device.h"

namespace autotune {

class Host : public Device {
 public:
  Host() : Device({kDLCPU, 0}) {}

  void* allocate(std::size_t bytes) const override;
  void release(void* memory) const override;
  void write(void* to, const void* host, std::size_t bytes) const override { copy(to, host, bytes, nullptr); }
  void read(void* host, const void* from, std::size_t bytes) const override {
    copy(host, from, bytes, nullptr);
  }
  void copy(void* to, const void* from, std::size_t bytes, void* after_stream) const override;
  void clear(void* to, std::size_t bytes) const override;
  AutotuneKernelContext context(const AutotuneRunOptions& options, int threads) const override;
};

}  // namespace autotune
