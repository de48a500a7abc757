// When kernels ran on an accelerator, by the host's clock.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/device/device.h"

namespace autotune::profile {

class Recording;

// One call's launches, between two marks of their stream.
struct Launch {
  std::shared_ptr<const Device> device;  // kept open until the marks are read
  void* stream = nullptr;
  Device::Mark start = nullptr, stop = nullptr;
  std::int64_t asked = 0;
  int label = -1;
};

void release_marks(const Launch& launch);

// Waits for the recording's launches, and turns them into slices. The clocks are compared on `stream`, which
// is null or belongs to the device of that ordinal.
// They are returned for the caller to drop outside the profiler's lock, since one may own a closed kernel's
// buffers.
[[nodiscard]] std::vector<Launch> resolve_launches(Recording& recording, int device = -1,
                                                   void* stream = nullptr);

}  // namespace autotune::profile
