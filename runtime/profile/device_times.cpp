#include "runtime/profile/device_times.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "runtime/profile/recording.h"
#include "runtime/system/clock.h"

namespace autotune::profile {
namespace {

// One moment on both clocks. It is taken after the launches, so that the spans to it stay short: the driver
// gives them as floats, and the clocks drift.
struct Anchor {
  Launch mark;
  std::int64_t host_ns = 0;
};

Anchor take_anchor(const Launch& beside, void* stream) {
  const cuda::Device::Current current(*beside.gpu);
  Anchor anchor{{.gpu = beside.gpu, .start = mark_stream(stream)}};
  if (anchor.mark.start != nullptr) cuda::api().synchronize_event(anchor.mark.start);
  anchor.host_ns = now_ns();
  return anchor;
}

std::optional<std::int64_t> elapsed_ns(cuda::Event from, cuda::Event to) {
  float milliseconds = 0;
  if (from == nullptr || to == nullptr || cuda::api().elapsed_milliseconds(&milliseconds, from, to) != 0) {
    return std::nullopt;
  }
  return std::llround(milliseconds * 1e6);
}

}  // namespace

cuda::Event mark_stream(void* stream) {
  const cuda::DriverApi& driver = cuda::api();
  int capture = 0;
  cuda::Event event = nullptr;
  if (driver.capture_status(static_cast<cuda::Stream>(stream), &capture) != 0 || capture != 0 ||
      driver.create_event(&event, 0) != 0) {
    return nullptr;
  }
  if (driver.record_event(event, static_cast<cuda::Stream>(stream)) == 0) return event;
  driver.destroy_event(event);
  return nullptr;
}

void release_events(const Launch& launch) {
  const cuda::Device::Current current(*launch.gpu);
  for (const cuda::Event event : {launch.start, launch.stop}) {
    if (event != nullptr) cuda::api().destroy_event(event);
  }
}

std::vector<Launch> resolve_launches(Recording& recording, int device, void* stream) {
  std::vector<Launch> launches = std::exchange(recording.launches, {});
  for (const Launch& launch : launches) {
    const cuda::Device::Current current(*launch.gpu);
    cuda::api().synchronize_event(launch.stop);
  }
  std::map<int, Anchor> anchors;
  std::map<int, std::int64_t> free_from;  // by track: a stream runs one thing at a time
  for (const Launch& launch : launches) {
    const int ordinal = launch.gpu->ordinal();
    if (!anchors.contains(ordinal))
      anchors[ordinal] = take_anchor(launch, ordinal == device ? stream : nullptr);
    const Anchor& anchor = anchors[ordinal];
    const cuda::Device::Current current(*launch.gpu);
    const auto length = elapsed_ns(launch.start, launch.stop),
               age = elapsed_ns(launch.start, anchor.mark.start);
    release_events(launch);
    if (!length || !age) continue;
    const int track = recording.stream_track(ordinal, launch.stream);
    const std::int64_t begin = std::max({anchor.host_ns - *age, launch.asked, free_from[track]});
    free_from[track] = begin + *length;
    recording.labels[launch.label].totals.device_ns += *length;
    recording.add_slice({launch.label, track, begin, begin + *length, false});
    recording.add_kernel_run({launch.asked, begin, begin + *length});
  }
  for (const auto& [ordinal, anchor] : anchors) release_events(anchor.mark);
  return launches;
}

}  // namespace autotune::profile
