#include "codegen/reference/noise.h"

#include <bit>

#include "codegen/reference/scramble.h"

namespace autotune::codegen::reference {
namespace {

constexpr double kRandomByteSpread = 73.9;
// Like values round alike, and a kink pushes all one way, so a part of each new error is common to its node.
constexpr double kCommonShare = 0.5;

Pattern random_pattern(std::uint64_t key) {
  std::array<std::uint64_t, kTrials / 8> words{};
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = scramble(key * words.size() + i);
  return std::bit_cast<Pattern>(words);
}

}  // namespace

void NoiseSum::change_unit(double unit) {
  if (unit_ != 0) {
    const float shrink = unit_ > unit * 0x1p-60 ? static_cast<float>(unit_ / unit) : 0;
    for (float& sum : sums_) sum *= shrink;
  }
  unit_ = unit < kInfinity && unit_ < kInfinity ? unit : kInfinity;
}

Noise NoiseSum::around(double centre) const {
  constexpr int kWays = 8;
  float partial[kWays] = {};
  for (int t = 0; t < kTrials; t += kWays) {
    for (int i = 0; i < kWays; ++i) partial[i] += sums_[t + i] * sums_[t + i];
  }
  float squares = 0;
  for (const float part : partial) squares += part;
  const float spread = std::sqrt(squares / kTrials);
  Noise noise{centre, spread * unit_};
  if (!(spread > 0 && spread < FLT_MAX)) return noise;
  const float scale = static_cast<float>(kPatternSpread) / spread;
  Pattern pattern;
  // The shift makes truncation round to nearest.
  for (int t = 0; t < kTrials; ++t)
    pattern[t] = static_cast<std::int8_t>(static_cast<int>(sums_[t] * scale + 256.5F) - 256);
  noise.pattern = pattern;
  return noise;
}

NoiseSource::NoiseSource(int node)
    : key_(scramble(node)), common_{random_pattern(key_ - 1), random_pattern(key_ - 2)} {}

void NoiseSource::add_fresh(NoiseSum& sum, double size, double centre, std::int64_t position) const {
  sum.add(size * (1 / kRandomByteSpread), random_pattern(key_ + position));
  sum.add(size * (kCommonShare / kRandomByteSpread), common_[centre < 0]);
}

Noise NoiseSource::settle(Real& bounds, double centre, NoiseSum& inherited, double fresh,
                          std::int64_t position) const {
  if (!bounds.is_finite() || bounds.is_point() || !(centre >= bounds.low && centre <= bounds.high))
    return within(bounds, position);
  add_fresh(inherited, fresh, centre, position);
  const Noise noise = inherited.around(centre);
  if (!(noise.spread >= DBL_MIN && noise.spread < bounds.high - bounds.low)) return within(bounds, position);
  const double reach = kReach * noise.spread;
  bounds = {std::max(bounds.low, centre - reach), std::min(bounds.high, centre + reach)};
  return noise;
}

Noise NoiseSource::within(Real bounds, std::int64_t position, double share) const {
  if (bounds.is_point() || bounds.is_nan()) return {};
  if (!bounds.is_finite()) return {kNan, kInfinity};
  const double centre = bounds.low / 2 + bounds.high / 2;
  NoiseSum sum;
  add_fresh(sum, std::max(share * (bounds.high / 2 - bounds.low / 2), DBL_MIN), centre, position);
  return sum.around(centre);
}

}  // namespace autotune::codegen::reference
