#pragma once

#include <ctime>

namespace autotune::driver {

class Stopwatch {
 public:
  double nanoseconds() const {
    const timespec end = now();
    return static_cast<double>(end.tv_sec - start_.tv_sec) * 1e9 +
           static_cast<double>(end.tv_nsec - start_.tv_nsec);
  }
  double seconds() const { return nanoseconds() * 1e-9; }

 private:
  static timespec now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time;
  }

  timespec start_ = now();
};

}  // namespace autotune::driver
