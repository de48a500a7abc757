// Divides one tuning budget among several ops.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace autotune::tuner {

struct BudgetClaim {
  double time = 0;        // that the op takes in service, over all its calls; in any unit that all share
  double over_floor = 0;  // its present time over the floor's; 0 if that is not known
};

inline constexpr double kLeastSearchSeconds = 0.5;  // a few compiles

// How many of `claims` ops can share `seconds`, if half of it is to give each kLeastSearchSeconds. Four can.
std::size_t claims_afforded(double seconds, std::size_t claims);

// Seconds for each claim, which add up to `seconds`. A quarter goes out evenly, so that no op gets none, or
// up to a half where that brings each to `least_seconds`. The rest follows the time that tuning could win
// back: `time * (1 - 1 / over_floor)`.
std::vector<double> share_budget(double seconds, std::span<const BudgetClaim> claims,
                                 double least_seconds = 0);

}  // namespace autotune::tuner
