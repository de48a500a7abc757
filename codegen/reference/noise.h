// Follows rounding errors through a graph as random noise, where intervals would only widen.
//
// Intervals add up the worst case of each error, and forget that two values share one. Here each rounding
// instead adds a random error, at least as large as a kernel's, in each of kTrials trials. The errors pass
// through later ops by their slopes, so they cancel and line up as a kernel's do. What a slope leaves out, at
// a curve, a kink or a step, is added as more noise. An element is then held to kReach times its trials'
// spread.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "codegen/reference/interval.h"

namespace autotune::codegen::reference {

inline constexpr int kTrials = 32;
// The trials' errors are 1.3 times a kernel's or more. So by Student's t with kTrials degrees of freedom, a
// kernel leaves the bounds at one element in 10^12 or fewer.
inline constexpr double kReach = 9;
// Patterns are coarse, so errors are trusted to cancel only down to this share of their size.
inline constexpr double kUncancelled = 0.02;

using Pattern = std::array<std::int8_t, kTrials>;
inline constexpr double kPatternSpread = 22;  // no trial then leaves a byte

// In trial t, the element is centre + spread * pattern[t] / kPatternSpread.
struct Noise {
  double centre = 0;
  double spread = 0;  // 0 for an element with only one value, and infinite for an unbounded one
  Pattern pattern{};
};

// A node's elements at a list of positions.
struct Chunk {
  Cells cells;
  std::vector<Noise> noise;  // one for each cell, or none if no cell has any

  double spread(std::size_t i) const { return noise.empty() ? 0 : noise[i].spread; }
  double centre(std::size_t i) const { return spread(i) == 0 ? cells[i].real.low : noise[i].centre; }

  void set_noise(std::size_t i, const Noise& value) {
    if (value.spread == 0 && noise.empty()) return;
    noise.resize(cells.size());
    noise[i] = value;
  }

  void copy(std::size_t i, const Chunk& from, std::size_t j) {
    cells[i] = from.cells[j];
    if (!from.noise.empty()) set_noise(i, from.noise[j]);
  }
};

// A weighted sum of errors, trial by trial.
class NoiseSum {
 public:
  template <typename T>
  void add(double weight, const std::array<T, kTrials>& errors) {
    const float factor = scaled(weight);
    const std::array<T, kTrials> terms = errors;  // bytes may alias the sums, which stops vectorising
    for (int t = 0; t < kTrials; ++t) sums_[t] += factor * static_cast<float>(terms[t]);
  }

  void add(double slope, const Noise& noise) {
    add(slope * noise.spread * (1 / kPatternSpread), noise.pattern);
  }

  // Its spread is not finite if a weight was not.
  Noise around(double centre) const;

 private:
  // The weight in the sums' unit, which follows the largest weights, as floats lack the range of f64.
  float scaled(double weight) {
    if (!(std::fabs(weight) <= unit_ * 0x1p16)) change_unit(std::fabs(weight));
    return std::fabs(weight) > unit_ * 0x1p-40 ? static_cast<float>(weight / unit_) : 0;
  }
  void change_unit(double unit);

  double unit_ = 0;
  std::array<float, kTrials> sums_{};
};

// The new errors of one node. An element draws the same ones however often it is evaluated.
class NoiseSource {
 public:
  explicit NoiseSource(int node);

  // Adds an error of size `fresh` to the inherited ones, and narrows `bounds` to the result. If the bounds
  // say more than the noise does, it starts again from them.
  Noise settle(Real& bounds, double centre, NoiseSum& inherited, double fresh, std::int64_t position) const;

  // For an element of which only bounds are known. Its error is `share` of their radius.
  Noise within(Real bounds, std::int64_t position, double share = 1) const;

 private:
  void add_fresh(NoiseSum& sum, double size, double centre, std::int64_t position) const;

  std::uint64_t key_;
  std::array<Pattern, 2> common_;  // to all elements of one sign
};

// The size of a sum's own error, as a share of its bound, which for many terms is far out in the tail.
inline double share_of_sum_bound(std::int64_t terms) {
  return 1 / std::sqrt(static_cast<double>(std::clamp<std::int64_t>(terms, 1, 16)));
}

}  // namespace autotune::codegen::reference
