// When kernels ran on a GPU, by the host's clock.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/cuda/device.h"

namespace autotune::profile {

class Recording;

// One call's launches, between two events of their stream.
struct Launch {
  std::shared_ptr<const cuda::Device> gpu;  // kept open until the events are read
  void* stream = nullptr;
  cuda::Event start = nullptr, stop = nullptr;
  std::int64_t asked = 0;
  int label = -1;
};

// An event that is queued on the stream; null if that fails, or if the stream is being captured into a graph,
// where an event has no time. The device must be Current.
cuda::Event mark_stream(void* stream);

void release_events(const Launch& launch);

// Waits for the recording's launches, and turns them into slices. The clocks are compared on `stream`, which
// is null or belongs to the GPU `device`.
// They are returned for the caller to drop outside the profiler's lock, since one may own a closed kernel's
// buffers.
[[nodiscard]] std::vector<Launch> resolve_launches(Recording& recording, int device = -1,
                                                   void* stream = nullptr);

}  // namespace autotune::profile
