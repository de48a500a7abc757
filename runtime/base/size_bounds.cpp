// The least and greatest values of a Size over its symbols' ranges.
#include <algorithm>
#include <limits>

#include "runtime/base/error.h"
#include "runtime/base/size_terms.h"

namespace autotune {
namespace {

struct SizeBounds {
  std::int64_t lower = std::numeric_limits<std::int64_t>::min();
  std::int64_t upper = std::numeric_limits<std::int64_t>::max();
};

constexpr std::int64_t kNoLower = SizeBounds{}.lower;
constexpr std::int64_t kNoUpper = SizeBounds{}.upper;

std::int64_t saturate(__int128 value) {
  return value < kNoLower ? kNoLower : value > kNoUpper ? kNoUpper : static_cast<std::int64_t>(value);
}

SizeBounds bounds_of_product(SizeBounds x, SizeBounds y) {
  // A saturated bound stands for infinity, so it stays saturated under a change of sign.
  const auto times = [](std::int64_t a, std::int64_t b) {
    const bool infinite = a == kNoLower || a == kNoUpper || b == kNoLower || b == kNoUpper;
    if (infinite && a != 0 && b != 0) return (a < 0) == (b < 0) ? kNoUpper : kNoLower;
    return saturate(static_cast<__int128>(a) * b);
  };
  const auto corners = {times(x.lower, y.lower), times(x.lower, y.upper), times(x.upper, y.lower),
                        times(x.upper, y.upper)};
  return {std::min(corners), std::max(corners)};
}

// Sums the terms' own ranges, with the factors that `pinned` names fixed at one value.
SizeBounds bounds_by_terms(const Polynomial& polynomial, const std::map<SizeFactor, std::int64_t>& pinned) {
  __int128 lower = 0, upper = 0;
  bool no_lower = false, no_upper = false;
  for (const auto& [monomial, coefficient] : polynomial) {
    SizeBounds term{coefficient, coefficient};
    for (const SizeFactor& factor : monomial) {
      const auto pin = pinned.find(factor);
      term = bounds_of_product(term, pin == pinned.end() ? SizeBounds{factor.lower, factor.upper}
                                                         : SizeBounds{pin->second, pin->second});
    }
    no_lower |= term.lower == kNoLower;
    no_upper |= term.upper == kNoUpper;
    lower += term.lower;
    upper += term.upper;
  }
  return {no_lower ? kNoLower : saturate(lower), no_upper ? kNoUpper : saturate(upper)};
}

// A polynomial that is linear in a factor is extreme at an end of its range. Trying both ends of each factor
// that terms share shows that B*T - T is never negative.
SizeBounds bounds_by_corners(const Polynomial& polynomial) {
  constexpr std::size_t kMostPinned = 6;
  std::map<SizeFactor, int> uses;  // negative once a factor is seen squared
  for (const auto& [monomial, coefficient] : polynomial) {
    for (std::size_t i = 0; i < monomial.size(); ++i) {
      int& count = uses[monomial[i]];
      count = count < 0 || (i > 0 && monomial[i] == monomial[i - 1]) ? -1 : count + 1;
    }
  }
  std::map<SizeFactor, std::int64_t> pinned;
  for (const auto& [factor, count] : uses) {
    if (count > 1 && pinned.size() < kMostPinned) pinned[factor] = 0;
  }
  SizeBounds all{kNoUpper, kNoLower};
  for (unsigned corner = 0; corner < 1U << pinned.size(); ++corner) {
    unsigned bit = 0;
    for (auto& [factor, value] : pinned) value = ((corner >> bit++) & 1) != 0 ? factor.upper : factor.lower;
    const SizeBounds one = bounds_by_terms(polynomial, pinned);
    all = {std::min(all.lower, one.lower), std::max(all.upper, one.upper)};
  }
  return all;
}

SizeBounds bounds_of(const Size& size, int depth);

// Bounds rest + scale * factor through the factor's operands, which `rest` may cancel, as in T - T // 2.
SizeBounds bounds_through(const Size& rest, std::int64_t scale, const SizeFactor& factor, int depth) {
  if (factor.kind != SizeFactor::Kind::FloorDiv) {
    const SizeBounds x = bounds_of(rest + factor.a * scale, depth);
    const SizeBounds y = bounds_of(rest + factor.b * scale, depth);
    if ((factor.kind == SizeFactor::Kind::Min) == (scale > 0)) {
      return {std::min(x.lower, y.lower), std::min(x.upper, y.upper)};
    }
    return {std::max(x.lower, y.lower), std::max(x.upper, y.upper)};
  }
  const std::int64_t divisor = factor.b.constant().value_or(0);
  if (divisor <= 0) return {};
  // divisor * (a // divisor) is a less a remainder below the divisor.
  const SizeBounds scaled = bounds_of(rest * divisor + factor.a * scale, depth);
  const __int128 slack = static_cast<__int128>(-scale) * (divisor - 1);
  const std::int64_t lower = saturate(scaled.lower + (slack < 0 ? slack : 0) + (divisor - 1));
  const std::int64_t upper = saturate(scaled.upper + (slack > 0 ? slack : 0));
  return {scaled.lower == kNoLower || lower == kNoLower ? kNoLower : floor_quotient(lower, divisor),
          scaled.upper == kNoUpper || upper == kNoUpper ? kNoUpper : floor_quotient(upper, divisor)};
}

SizeBounds bounds_of(const Size& size, int depth) {
  if (const auto value = size.constant()) return {*value, *value};
  Polynomial polynomial = Size::Terms::of(size);
  const SizeBounds plain = bounds_by_corners(polynomial);
  const auto opened = std::find_if(polynomial.rbegin(), polynomial.rend(), [](const auto& term) {
    return term.first.size() == 1 && term.first[0].kind != SizeFactor::Kind::Symbol &&
           term.second != kNoLower;
  });
  if (depth == 0 || opened == polynomial.rend()) return plain;
  const auto term = polynomial.extract(opened->first);
  try {
    const SizeBounds other =
        bounds_through(Size::Terms::to_size(std::move(polynomial)), term.mapped(), term.key()[0], depth - 1);
    return {std::max(plain.lower, other.lower), std::min(plain.upper, other.upper)};
  } catch (const Error&) {
    return plain;  // the rewritten form overflowed
  }
}

constexpr int kBoundsDepth = 5;

}  // namespace

std::int64_t Size::lower() const { return terms_ ? bounds_of(*this, kBoundsDepth).lower : constant_; }
std::int64_t Size::upper() const { return terms_ ? bounds_of(*this, kBoundsDepth).upper : constant_; }

}  // namespace autotune
