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

Anchor take_anchor(const std::shared_ptr<const Device>& device, void* stream) {
  Anchor anchor{{.device = device, .start = device->mark(stream)}};
  device->wait_for_mark(anchor.mark.start);
  anchor.host_ns = now_ns();
  return anchor;
}

}  // namespace

void release_marks(const Launch& launch) {
  for (const Device::Mark mark : {launch.start, launch.stop}) launch.device->release_mark(mark);
}

std::vector<Launch> resolve_launches(Recording& recording, int device, void* stream) {
  std::vector<Launch> launches = std::exchange(recording.launches, {});
  for (const Launch& launch : launches) launch.device->wait_for_mark(launch.stop);
  std::map<int, Anchor> anchors;
  std::map<int, std::int64_t> free_from;  // by track: a stream runs one thing at a time
  for (const Launch& launch : launches) {
    const int ordinal = launch.device->id().device_id;
    if (!anchors.contains(ordinal))
      anchors[ordinal] = take_anchor(launch.device, ordinal == device ? stream : nullptr);
    const Anchor& anchor = anchors[ordinal];
    const auto length = launch.device->elapsed_ns(launch.start, launch.stop),
               age = launch.device->elapsed_ns(launch.start, anchor.mark.start);
    release_marks(launch);
    if (!length || !age) continue;
    const int track = recording.stream_track(ordinal, launch.stream);
    const std::int64_t begin = std::max({anchor.host_ns - *age, launch.asked, free_from[track]});
    free_from[track] = begin + *length;
    recording.labels[launch.label].totals.device_ns += *length;
    recording.add_slice({launch.label, track, begin, begin + *length, false});
    recording.add_kernel_run({launch.asked, begin, begin + *length});
  }
  for (const auto& [ordinal, anchor] : anchors) release_marks(anchor.mark);
  return launches;
}

}  // namespace autotune::profile
