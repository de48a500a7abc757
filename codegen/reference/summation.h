// How far a floating-point sum, added in any order, may stray from the exact one.
#pragma once

#include <array>
#include <bit>

#include "codegen/reference/interval.h"

namespace autotune::codegen::reference {

struct SumShape {
  double depth = 0;     // the most additions that one term passes through
  double peak = 0;      // no partial sum is larger
  double net = 0;       // the magnitude of the result
  double repeated = 0;  // the total magnitude of terms that occur more than once
};

// The worst case, depth * peak roundings, would hide a dropped term in a signed sum of a few thousand. But
// roundings line up only along a drift or over equal terms: elsewhere they add as a random walk does.
inline double sum_error(const SumShape& sum, Precision precision) {
  constexpr double kWalkLength = 3;  // some eight standard deviations, even for terms sorted by sign
  const double likely = sum.depth * (sum.net + sum.repeated) + kWalkLength * std::sqrt(sum.depth) * sum.peak;
  const double roundings = std::min(likely, sum.depth * sum.peak);
  return roundings * precision.unit() * (1 + sum.depth * precision.unit());
}

// Spots terms that were seen a short while ago.
class RepeatFinder {
 public:
  bool seen(double term) {
    const auto bits = std::bit_cast<std::uint64_t>(term);
    std::uint64_t& slot = slots_[bits * 0x9e3779b97f4a7c15 >> 56];
    const bool found = slot == bits;
    slot = bits;
    // A 16-bit float repeats by chance, and has too few bits to be rounded on its way into a sum.
    return found & (bits << 22 != 0);
  }

 private:
  std::array<std::uint64_t, 256> slots_{};
};

}  // namespace autotune::codegen::reference
