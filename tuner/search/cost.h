// A search compares ratios of positive numbers. Where a problem gives a cost, an entry's `time_ns` holds a
// score that rises with that, and all that leaves the search has its real time again.
#pragma once

#include <cmath>

#include "tuner/space/statistics.h"
#include "tuner/space/trial.h"

namespace autotune::tuner {

// Proportional to a positive cost, and inversely to a negative one.
inline double score_of_cost(double cost) {
  constexpr double kNegligible = 1e-18;
  return std::exp(std::asinh(cost / kNegligible));
}

inline bool has_cost(const Trial& trial) { return trial.ok() && trial.resources.contains(kCostName); }

inline double real_time_ns(const Trial& trial) {
  return has_cost(trial) ? median(trial.samples_ns) : trial.time_ns;
}

}  // namespace autotune::tuner
