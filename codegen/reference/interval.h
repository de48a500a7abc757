// The set of values that a correct kernel may hold for one element, and how rounding grows it.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "runtime/base/dtype.h"

namespace autotune::codegen::reference {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The numbers from low to high; or kOnlyNan; or kAnything, which is every number and NaN.
struct Real {
  double low;
  double high;

  bool may_be_nan() const { return std::isnan(low); }
  bool is_nan() const { return std::isnan(high); }
  bool is_point() const { return low == high; }
  bool is_finite() const { return low > -kInfinity && high < kInfinity; }
  bool has_zero() const { return low <= 0 && high >= 0; }
  double largest() const { return std::max(-low, high); }  // magnitudes
  double smallest() const { return std::max(0.0, std::max(low, -high)); }
};

inline constexpr Real kOnlyNan{kNan, kNan};
inline constexpr Real kAnything{kNan, kInfinity};
inline constexpr Real kAnyNumber{-kInfinity, kInfinity};

// The integers from low to high. A bool is 0 or 1, and a u64 is held less 2^63, which keeps its order.
struct Whole {
  std::int64_t low;
  std::int64_t high;

  bool is_point() const { return low == high; }
};

// The node's dtype says which member is in use.
union Cell {
  Real real;
  Whole whole;
};
using Cells = std::vector<Cell>;

using Int128 = __int128;

inline Real hull(Real a, Real b) {
  if (a.may_be_nan() || b.may_be_nan()) return a.is_nan() && b.is_nan() ? kOnlyNan : kAnything;
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

inline Whole hull(Whole a, Whole b) { return {std::min(a.low, b.low), std::max(a.high, b.high)}; }

inline Cell hull(DType type, Cell a, Cell b) {
  return is_float(type) ? Cell{.real = hull(a.real, b.real)} : Cell{.whole = hull(a.whole, b.whole)};
}

// The result of an op that passes NaN on, when an operand may be NaN.
inline Real nan_result(Real a, Real b) { return a.is_nan() || b.is_nan() ? kOnlyNan : kAnything; }

constexpr Whole whole_range(DType type) {
  if (type == DType::Bool) return {0, 1};
  if (is_unsigned(type) && type != DType::U64) return {0, (std::int64_t{1} << 8 * byte_size(type)) - 1};
  const std::int64_t high = INT64_MAX >> (64 - 8 * byte_size(type));
  return {-high - 1, high};
}

inline Cell any_value(DType dtype) {
  return is_float(dtype) ? Cell{.real = kAnything} : Cell{.whole = whole_range(dtype)};
}

// From an integer's bits to what a Whole holds, and back.
constexpr std::int64_t flip_if_u64(DType type, std::int64_t bits) {
  return type == DType::U64 ? bits ^ INT64_MIN : bits;
}

// Two's complement wrapping of every integer from low to high.
inline Whole wrap(DType type, Int128 low, Int128 high) {
  const Whole range = whole_range(type);
  const Int128 mask = Int128{range.high} - range.low;
  const Int128 first = ((low - range.low) & mask) + range.low;
  if (high - low > range.high - first) return range;
  return {static_cast<std::int64_t>(first), static_cast<std::int64_t>(first + (high - low))};
}

// The arithmetic that a kernel does at one node.
class Precision {
 public:
  // With `exact`, nothing rounds: the intervals stay points, and give the plain f64 result.
  Precision(DType type, bool exact) : single_(type != DType::F64 && !exact), exact_(exact) {}

  bool exact() const { return exact_; }
  bool single() const { return single_; }
  // The relative error of one rounding. In f64 the interpreter rounds as much again as the kernel does.
  double unit() const { return exact_ ? 0 : single_ ? 0x1p-24 : 0x1p-52; }
  double least() const { return exact_ ? 0 : single_ ? FLT_TRUE_MIN : DBL_TRUE_MIN; }
  double least_normal() const { return exact_ ? 0 : single_ ? FLT_MIN : DBL_MIN; }
  double greatest() const { return single_ ? FLT_MAX : DBL_MAX; }

  // An error of `ulps` units in the last place, which never changes a sign.
  Real within(Real x, double ulps) const { return {-above(-x.low, ulps), above(x.high, ulps)}; }

  // One rounding, or none where it is fused away. A value that the type holds is unchanged. In f64 the
  // interpreter has already rounded just as the kernel does.
  Real rounded(Real x) const {
    if (!single_) return x;
    return {static_cast<float>(x.low) == x.low ? x.low : -above(-x.low, 1),
            static_cast<float>(x.high) == x.high ? x.high : above(x.high, 1)};
  }

  // A result below the least normal number may become 0.
  Real flushed(Real x) const {
    return {x.low > 0 && x.low < least_normal() ? 0 : x.low,
            x.high < 0 && x.high > -least_normal() ? 0 : x.high};
  }

 private:
  double above(double x, double ulps) const {
    // The signs of sample data are random, so this is written without branches on them.
    const double relative = std::copysign((single_ ? 0x1p-23 : 1.25 * unit()) * ulps, x);
    const double raised = x * (1 + relative) + (x == 0 ? 0 : least() * ulps);
    const double magnitude = std::max(raised * std::copysign(1.0, x), 0.0);
    return raised > greatest() ? kInfinity : std::copysign(magnitude, x);
  }

  bool single_;
  bool exact_;
};

// The exact products, unrounded.
inline Real multiply(Real a, Real b) {
  if (!a.is_finite() || !b.is_finite()) [[unlikely]] {
    if (a.may_be_nan() || b.may_be_nan()) return nan_result(a, b);
    if ((a.has_zero() && !b.is_finite()) || (b.has_zero() && !a.is_finite())) {
      return a.is_point() && b.is_point() ? kOnlyNan : kAnything;
    }
  }
  const double p = a.low * b.low, q = a.low * b.high, r = a.high * b.low, s = a.high * b.high;
  return {std::min(std::min(p, q), std::min(r, s)), std::max(std::max(p, q), std::max(r, s))};
}

inline Whole multiply(DType type, Whole a, Whole b) {
  const auto [low, high] = std::minmax(
      {Int128{a.low} * b.low, Int128{a.low} * b.high, Int128{a.high} * b.low, Int128{a.high} * b.high});
  return wrap(type, low, high);
}

}  // namespace autotune::codegen::reference
