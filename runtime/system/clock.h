// Nanoseconds on the machine's monotonic clock, which all its processes share.
#pragma once

#include <cstdint>
#include <ctime>

namespace autotune {

inline std::int64_t now_ns(clockid_t clock = CLOCK_MONOTONIC) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * std::int64_t{1'000'000'000} + time.tv_nsec;
}

// Up to some milliseconds behind, and several times cheaper to read.
inline std::int64_t coarse_now_ns() { return now_ns(CLOCK_MONOTONIC_COARSE); }

}  // namespace autotune
