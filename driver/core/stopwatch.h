// Time since a start.
#pragma once

#include "runtime/system/clock.h"

namespace autotune::driver {

class Stopwatch {
 public:
  double nanoseconds() const { return static_cast<double>(now_ns() - start_ns_); }
  double seconds() const { return nanoseconds() * 1e-9; }

 private:
  std::int64_t start_ns_ = now_ns();
};

}  // namespace autotune::driver
