// Divides one tuning budget among several ops.
#pragma once

#include <span>
#include <vector>

namespace autotune::tuner {

struct BudgetClaim {
  double time = 0;        // that the op takes in service, over all its calls; in any unit that all share
  double over_floor = 0;  // its present time over the floor's; 0 if that is not known
};

// Seconds for each claim, which add up to `seconds`. A quarter goes out evenly, so that no op gets none. The
// rest follows the time that tuning could win back: `time * (1 - 1 / over_floor)`.
std::vector<double> share_budget(double seconds, std::span<const BudgetClaim> claims);

}  // namespace autotune::tuner
