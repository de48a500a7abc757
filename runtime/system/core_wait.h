// How long threads have waited for a core, as Linux's scheduler counts it.
#pragma once

#include <cstdint>

namespace autotune {

// Since the thread began. Time asleep is in neither.
struct CoreTimes {
  std::int64_t running_ns = 0;
  std::int64_t waiting_ns = 0;
};

// `path` is a thread's schedstat file. Zeros on a system that has none. Allocates nothing.
CoreTimes read_core_times(const char* path = "/proc/thread-self/schedstat");

// Of the time that the calling thread has wanted a core since it last asked, the share in which it had none.
float waiting_share_since_last_asked();

}  // namespace autotune
