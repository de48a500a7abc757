// How near a kernel comes to what the machine could do at best.
#pragma once

#include <cmath>

#include "driver/measure/floor.h"

namespace autotune::driver {

struct Limit {
  double ratio = NAN;    // the kernel's time over the limit
  bool is_peak = false;  // its products' multiply-adds take longer than its bytes
};

// Builds the floor's loops once. The builder and the testbed must outlive it.
class LimitGauge {
 public:
  LimitGauge(Builder& builder, Testbed& testbed, const SymbolValues& sizes);

  // A few interleaved rounds: good to a few percent.
  Limit measure(const Built& kernel);

 private:
  double time(const Built& kernel, double call_ns);

  Testbed& testbed_;
  Built limit_;
  bool is_peak_ = false;
  double limit_ns_ = INFINITY;
};

}  // namespace autotune::driver
