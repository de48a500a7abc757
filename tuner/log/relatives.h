// Finds the logged searches that a new one can learn from.
#pragma once

#include <vector>

#include "tuner/log/log.h"

namespace autotune::tuner {

// Closest first: stale builds of the op, other devices, the nearest sizes, then other ops with like knobs.
// Only the first has its final rounds, and only if it is of this very op and sizes: its winners are tried
// first.
std::vector<Prior> find_relatives(const Log& log, const Subject& subject, int limit);

// The default, changed as the nearest finished search changed its own. That search must be of the same family
// and device and of about the same sizes, and have gained clearly. Nothing if there is none.
std::optional<Point> learnt_default(const Log& log, const Subject& subject, const Space& space);

}  // namespace autotune::tuner
