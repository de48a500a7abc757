// Finds the default of a space whose knobs' first values may break a constraint.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tuner/space/space.h"

namespace autotune::tuner {

// The first allowed point in the order of the knobs and their values. If that takes too long to find, it is
// one in which no single knob could take an earlier value. `knobs_read` has, for each constraint, the
// ascending indices of the knobs that it depends on. Nothing if there is none, or if a long hunt finds none.
std::optional<Point> first_allowed(const std::vector<Knob>& knobs, const std::vector<Constraint>& constraints,
                                   std::span<const std::vector<std::size_t>> knobs_read);

}  // namespace autotune::tuner
