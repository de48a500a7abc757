#include "codegen/reference/element_types.h"
#include "codegen/reference/pointwise.h"
#include "runtime/base/error.h"

namespace autotune::codegen::reference {
namespace {

// What a kernel is allowed, in units in the last place.
constexpr double kDivisionUlps = 3;  // a multiplication by a reciprocal
constexpr double kFunctionUlps = 4;
constexpr double kPowUlps = 8;

Real negate(Real x) { return x.may_be_nan() ? x : Real{-x.high, -x.low}; }

Real magnitude(Real x) { return x.may_be_nan() ? x : Real{x.smallest(), std::fabs(x.largest())}; }

Real add(Real a, Real b) {
  if (!a.is_finite() || !b.is_finite()) [[unlikely]] {
    if (a.may_be_nan() || b.may_be_nan()) return nan_result(a, b);
    if (std::isnan(a.low + b.high) || std::isnan(a.high + b.low)) {
      return a.is_point() && b.is_point() ? kOnlyNan : kAnything;
    }
  }
  return {a.low + b.low, a.high + b.high};
}

Real rounded_product(Real a, Real b, Precision precision) {
  const Real product = multiply(a, b);
  if (precision.single() || product.may_be_nan()) return precision.rounded(product);
  // An FMA keeps the bits that the f64 product has just lost, unless there are none.
  const auto is_short = [](Real x) { return x.is_point() && static_cast<float>(x.low) == x.low; };
  return is_short(a) && is_short(b) ? product : precision.within(product, 1);
}

Real divide(Real a, Real b, Precision precision, bool signed_pole = false) {
  if (!a.is_finite() || !b.is_finite() || b.smallest() == 0) [[unlikely]] {
    if (a.may_be_nan() || b.may_be_nan()) return nan_result(a, b);
    if ((a.has_zero() && b.has_zero()) || (!a.is_finite() && !b.is_finite())) {
      return a.is_point() && b.is_point() ? kOnlyNan : kAnything;
    }
    // A computed zero may have either sign, and so may the infinity which it gives.
    if (b.has_zero() && !precision.exact() && !(signed_pole && b.is_point())) return kAnyNumber;
  }
  const double p = a.low / b.low, q = a.low / b.high, r = a.high / b.low, s = a.high / b.high;
  return precision.within(
      {std::min(std::min(p, q), std::min(r, s)), std::max(std::max(p, q), std::max(r, s))}, kDivisionUlps);
}

// For a function that never falls, and is NaN below `start`.
template <typename Function>
Real rising(Real x, Function function, double start = -kInfinity) {
  if (x.may_be_nan()) return x;
  if (x.low < start) return x.high < start ? kOnlyNan : kAnything;
  const double low = function(x.low);
  return {low, x.is_point() ? low : function(x.high)};
}

template <typename Function>
Real sinusoid(Real x, Function function) {
  if (x.may_be_nan()) return x;
  if (!x.is_finite()) return x.is_point() ? kOnlyNan : kAnything;
  const double first = function(x.low), last = x.is_point() ? first : function(x.high);
  // The curvature is at most 1, which bounds how far the curve leaves its chord.
  const double bulge = (x.high - x.low) * (x.high - x.low) / 8;
  return {std::max(std::min(first, last) - bulge, -1.0), std::min(std::max(first, last) + bulge, 1.0)};
}

Real reciprocal_root(Real x, bool signed_pole) {
  const Real root = rising(x, [](double v) { return std::sqrt(v); }, 0);
  if (root.may_be_nan()) return root;
  if (root.low == 0 && !(signed_pole && root.is_point())) return kAnyNumber;
  return {1 / root.high, 1 / root.low};
}

double logistic(double x) {
  const double small = std::exp(-std::fabs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

Real sign(Real x) {
  if (x.may_be_nan()) return x.is_nan() ? Real{0, 0} : Real{-1, 1};
  return rising(x, [](double v) { return static_cast<double>((v > 0) - (v < 0)); });
}

bool is_single_value(Real x) { return x.is_point() || x.is_nan(); }

Real point(double x) { return {x, x}; }

Real power(Real base, Real exponent, bool signed_pole) {
  const bool pole = base.has_zero() && exponent.low < 0;
  if (is_single_value(base) && is_single_value(exponent) && (!pole || signed_pole)) {
    return point(std::pow(base.low, exponent.low));
  }
  if (exponent.is_point() && exponent.low == 0) return {1, 1};
  if (base.may_be_nan() || exponent.may_be_nan()) return kAnything;
  if (base.low < 0 && !(exponent.is_point() && std::floor(exponent.low) == exponent.low)) {
    const bool no_integer = std::ceil(exponent.low) > exponent.high;
    return base.high < 0 && base.is_finite() && no_integer ? kOnlyNan : kAnything;
  }
  if (pole) return kAnyNumber;
  const auto [low, high] =
      std::minmax({std::pow(base.low, exponent.low), std::pow(base.low, exponent.high),
                   std::pow(base.high, exponent.low), std::pow(base.high, exponent.high)});
  return base.has_zero() ? hull(Real{low, high}, Real{0, 0}) : Real{low, high};
}

// The remainder with the divisor's sign.
double floored_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Real floor_divide(Real a, Real b, Precision precision) {
  if (a.may_be_nan() || b.may_be_nan()) return nan_result(a, b);
  if (b.is_point() && b.low == 0) return divide(a, b, precision);
  Real quotient;
  if (a.is_point() && b.is_point()) {
    // Not floor(a / b): 1 / 0.1 rounds up to 10, yet 0.1 goes into 1 only 9 times.
    const double rest = std::fmod(a.low, b.low);
    if (std::isnan(rest)) return kOnlyNan;
    const bool step_down = rest != 0 && (rest < 0) != (b.low < 0);
    quotient = point(std::nearbyint((a.low - rest) / b.low) - step_down);
  } else {
    if (!a.is_finite() || !b.is_finite()) return kAnything;
    quotient = rising(divide(a, b, precision), [](double v) { return std::floor(v); });
  }
  if (quotient.may_be_nan() || quotient.largest() * precision.unit() < 0.125) return quotient;
  if (!quotient.is_finite() || quotient.largest() > precision.greatest() / 2) return kAnything;
  return precision.within({quotient.low - 1, quotient.high + 1}, kDivisionUlps);
}

// Remainder if `floored`, and otherwise Fmod.
Real modulo(Real a, Real b, bool floored, Precision precision) {
  if (a.may_be_nan() || b.may_be_nan()) return nan_result(a, b);
  if (a.is_point() && b.is_point()) {
    return precision.rounded(point(floored ? floored_remainder(a.low, b.low) : std::fmod(a.low, b.low)));
  }
  if (b.is_point() && b.low == 0) return kOnlyNan;
  if (!a.is_finite() || b.has_zero()) return kAnything;
  const Real limits = floored ? hull(b, Real{0, 0})
                              : Real{std::max(std::min(a.low, 0.0), -b.largest()),
                                     std::min(std::max(a.high, 0.0), b.largest())};
  const Real times =
      rising(divide(a, b, precision), [&](double v) { return floored ? std::floor(v) : std::trunc(v); });
  if (!times.is_point() || !times.is_finite() || !b.is_finite()) return limits;
  const Real taken = Precision(DType::F64, precision.exact()).within(multiply(times, b), 1);
  const Real rest = precision.rounded(add(a, negate(taken)));
  return {std::max(rest.low, limits.low), std::min(rest.high, limits.high)};
}

Real maximum(Real a, Real b) {
  if (a.may_be_nan() || b.may_be_nan()) return nan_result(a, b);
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}

// A softmax whose powers were rounded, in the dividend and perhaps in the sum. It is not negative.
Real rounded_before_division(Real x, ShortFloat format) {
  if (x.may_be_nan() || x.high == 0) return x;
  const double growth = (1 + format.unit) / (1 - format.unit), lost = std::max<double>(format.least, FLT_MIN);
  return {std::max(x.low / growth - lost, std::min(x.low, 0.0)), x.high * growth + lost};
}

Whole compare_reals(Primitive op, Real a, Real b) {
  if (a.is_nan() || b.is_nan()) return truth(op == Primitive::Ne, op == Primitive::Ne);
  if (a.may_be_nan() || b.may_be_nan()) return truth(false, true);
  return compare_intervals(op, a, b);
}

}  // namespace

void apply_real(const Node& node, const Operands& operands, Precision precision, std::span<Cell> out) {
  const Cell* first = operands.a;
  const Cell* second = operands.b ? operands.b : operands.a;
  const auto binary = [&](auto function) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i].real = function(first[i].real, second[i].real);
  };
  const auto unary = [&](auto function) { binary([&](Real x, Real) { return function(x); }); };
  const auto step = [&](auto function) { unary([&](Real x) { return rising(x, function); }); };
  const auto approximate = [&](auto function, double ulps = kFunctionUlps, bool flush = false) {
    binary(function);
    for (Cell& cell : out) {
      if (cell.real.may_be_nan()) continue;
      cell.real = precision.within(cell.real, ulps);
      if (flush) cell.real = precision.flushed(cell.real);
    }
  };
  const auto shorten = [&](auto round) {
    if (!operands.leeway.rounds_early || precision.exact()) return step(round);
    unary([&](Real x) { return hull(rising(x, round), rounded_before_division(x, short_float(node.op))); });
  };
  const bool signed_pole = operands.leeway.signed_pole || precision.exact();
  const auto smooth = [&](double (*function)(double), double start = -kInfinity, bool flush = false) {
    approximate([=](Real x, Real) { return rising(x, function, start); }, kFunctionUlps, flush);
  };

  // clang-format off
  switch (node.op) {
    case Primitive::Neg: return unary(negate);
    case Primitive::Abs: return unary(magnitude);
    case Primitive::Sign: return unary(sign);
    case Primitive::Sqrt: return smooth(::sqrt, 0);
    case Primitive::Rsqrt: return approximate([=](Real x, Real) { return reciprocal_root(x, signed_pole); });
    case Primitive::Exp: return smooth(::exp, -kInfinity, true);
    case Primitive::Expm1: return smooth(::expm1);
    case Primitive::Log: return smooth(::log, 0);
    case Primitive::Log1p: return smooth(::log1p, -1);
    case Primitive::Sin: return approximate([](Real x, Real) { return sinusoid(x, [](double v) { return std::sin(v); }); });
    case Primitive::Cos: return approximate([](Real x, Real) { return sinusoid(x, [](double v) { return std::cos(v); }); });
    case Primitive::Tanh: return smooth(::tanh);
    case Primitive::Erf: return smooth(::erf);
    case Primitive::Sigmoid: return smooth(logistic, -kInfinity, true);
    case Primitive::Floor: return step([](double x) { return std::floor(x); });
    case Primitive::Ceil: return step([](double x) { return std::ceil(x); });
    case Primitive::Round: return step([](double x) { return std::nearbyint(x); });
    case Primitive::Trunc: return step([](double x) { return std::trunc(x); });
    case Primitive::RoundToF16: return shorten([](double x) { return static_cast<double>(Half(x)); });
    case Primitive::RoundToBf16: return shorten([](double x) { return static_cast<double>(BrainFloat(x)); });
    case Primitive::Add: return binary([=](Real a, Real b) { return precision.rounded(add(a, b)); });
    case Primitive::Sub: return binary([=](Real a, Real b) { return precision.rounded(add(a, negate(b))); });
    case Primitive::Mul:
      // A square is not negative, however uncertain its root.
      if (node.args[0] == node.args[1]) {
        return unary([=](Real x) { return rounded_product(magnitude(x), magnitude(x), precision); });
      }
      return binary([=](Real a, Real b) { return rounded_product(a, b, precision); });
    case Primitive::Div: return binary([=](Real a, Real b) { return divide(a, b, precision, signed_pole); });
    case Primitive::FloorDiv: return binary([=](Real a, Real b) { return floor_divide(a, b, precision); });
    case Primitive::Remainder: return binary([=](Real a, Real b) { return modulo(a, b, true, precision); });
    case Primitive::Fmod: return binary([=](Real a, Real b) { return modulo(a, b, false, precision); });
    case Primitive::Pow: return approximate([=](Real a, Real b) { return power(a, b, signed_pole); }, kPowUlps, true);
    case Primitive::Maximum: return binary([](Real a, Real b) { return maximum(a, b); });
    case Primitive::Minimum: return binary([](Real a, Real b) { return negate(maximum(negate(a), negate(b))); });
    case Primitive::IsNan:
      for (std::size_t i = 0; i < out.size(); ++i) {
        out[i].whole = truth(first[i].real.is_nan(), first[i].real.may_be_nan());
      }
      return;
    case Primitive::Eq: case Primitive::Ne: case Primitive::Lt: case Primitive::Le:
      for (std::size_t i = 0; i < out.size(); ++i) {
        out[i].whole = compare_reals(node.op, first[i].real, second[i].real);
      }
      return;
    default: internal_error("the reference has no {} on floats", primitive_name(node.op));
  }
  // clang-format on
}

}  // namespace autotune::codegen::reference
