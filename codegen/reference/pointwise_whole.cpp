#include "codegen/reference/pointwise.h"
#include "runtime/base/error.h"

namespace autotune::codegen::reference {
namespace {

bool spans_zero(Whole x) { return x.low <= 0 && x.high >= 0; }

Int128 quotient_of(Int128 a, Int128 b, bool floored) {
  return a / b - (floored && a % b != 0 && (a < 0) != (b < 0));
}

[[noreturn]] void refuse_division(const Node& node) {
  fail(ErrorKind::WorkFailed, "integer division by zero in '{}'", node.label);
}

std::uint64_t wrapping_power(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) {
    if (exponent & 1) result *= base;
  }
  return result;
}

// FloorDiv, Remainder or Fmod.
Whole divide_wholes(const Node& node, Whole a, Whole b) {
  if (b.is_point() && b.low == 0) refuse_division(node);
  if (spans_zero(b)) return whole_range(node.dtype);
  const bool floored = node.op != Primitive::Fmod;
  const auto [low, high] =
      std::minmax({quotient_of(a.low, b.low, floored), quotient_of(a.low, b.high, floored),
                   quotient_of(a.high, b.low, floored), quotient_of(a.high, b.high, floored)});
  if (node.op == Primitive::FloorDiv) return wrap(node.dtype, low, high);
  if (b.is_point() && low == high) return wrap(node.dtype, a.low - low * b.low, a.high - low * b.low);
  const std::int64_t most = b.low > 0 ? b.high - 1 : -(b.low + 1);
  if (floored) return b.low > 0 ? Whole{0, most} : Whole{-most, 0};
  return {a.low < 0 ? -most : 0, a.high > 0 ? most : 0};
}

Whole whole_power(DType type, Whole base, Whole exponent) {
  if (!base.is_point() || !exponent.is_point()) return whole_range(type);
  if (exponent.low < 0) {
    const std::int64_t result = base.low == 1 ? 1 : base.low != -1 ? 0 : exponent.low % 2 == 0 ? 1 : -1;
    return {result, result};
  }
  const std::uint64_t result = wrapping_power(base.low, exponent.low);
  return wrap(type, result, result);
}

Whole whole_magnitude(DType type, Whole x) {
  return wrap(type, std::max({Int128{0}, Int128{x.low}, -Int128{x.high}}),
              std::max(-Int128{x.low}, Int128{x.high}));
}

// Not, And, Or or Xor of integers.
Whole on_bits(const Node& node, Whole a, Whole b) {
  if (node.op == Primitive::Not) return wrap(node.dtype, ~a.high, ~a.low);
  if (!a.is_point() || !b.is_point()) return whole_range(node.dtype);
  const std::int64_t bits = node.op == Primitive::And  ? a.low & b.low
                            : node.op == Primitive::Or ? a.low | b.low
                                                       : a.low ^ b.low;
  return {bits, bits};
}

Whole whole_sign(Whole x) { return {(x.low > 0) - (x.low < 0), (x.high > 0) - (x.high < 0)}; }

// Of two points.
std::uint64_t on_u64(const Node& node, std::uint64_t a, std::uint64_t b) {
  if (node.op >= Primitive::FloorDiv && node.op <= Primitive::Fmod && b == 0) refuse_division(node);
  // clang-format off
  switch (node.op) {
    case Primitive::Neg: return -a;
    case Primitive::Abs: return a;
    case Primitive::Sign: return a != 0;
    case Primitive::Not: return ~a;
    case Primitive::Add: return a + b;
    case Primitive::Sub: return a - b;
    case Primitive::Mul: return a * b;
    case Primitive::FloorDiv: return a / b;
    case Primitive::Pow: return wrapping_power(a, b);
    case Primitive::And: return a & b;
    case Primitive::Or: return a | b;
    case Primitive::Xor: return a ^ b;
    default: return a % b;
  }
  // clang-format on
}

Int128 bias_of(DType type) { return type == DType::U64 ? Int128{1} << 63 : 0; }

Whole truncate(DType type, Real x) {
  const Whole range = whole_range(type);
  const Int128 bias = bias_of(type);
  const double low = std::trunc(x.low), high = std::trunc(x.high);
  // 2^63 - 1 is not a double, so the test is against the integer after the range.
  const bool fits =
      low >= static_cast<double>(range.low + bias) && high < static_cast<double>(range.high + bias + 1);
  return fits ? wrap(type, static_cast<Int128>(low) - bias, static_cast<Int128>(high) - bias) : range;
}

template <typename Float>
Real to_real(DType from, Whole x) {
  const auto end = [&](std::int64_t held) {
    return from == DType::U64 ? static_cast<Float>(static_cast<std::uint64_t>(flip_if_u64(from, held)))
                              : static_cast<Float>(held);
  };
  return {end(x.low), end(x.high)};
}

Cell convert(DType from, DType to, Cell x) {
  if (is_float(from)) {
    const Real real = x.real;
    if (to == DType::F64) return x;
    if (to == DType::F32) return {.real = {static_cast<float>(real.low), static_cast<float>(real.high)}};
    if (to != DType::Bool) return {.whole = truncate(to, real)};
    if (real.may_be_nan()) return {.whole = truth(real.is_nan(), true)};
    return {.whole = compare_intervals(Primitive::Ne, real, Real{0, 0})};
  }
  const Whole whole = x.whole;
  if (is_float(to))
    return {.real = to == DType::F64 ? to_real<double>(from, whole) : to_real<float>(from, whole)};
  const std::int64_t zero = flip_if_u64(from, 0);
  if (to == DType::Bool) return {.whole = compare_intervals(Primitive::Ne, whole, Whole{zero, zero})};
  const Int128 shift = bias_of(from) - bias_of(to);
  return {.whole = wrap(to, whole.low + shift, whole.high + shift)};
}

}  // namespace

void apply_convert(const Node& node, const Operands& operands, std::span<Cell> out) {
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = convert(operands.dtype, node.dtype, operands.a[i]);
}

void apply_whole(const Node& node, const Operands& operands, std::span<Cell> out) {
  const DType type = node.dtype;
  const Cell* second = operands.b ? operands.b : operands.a;
  const auto each = [&](auto function) {
    for (std::size_t i = 0; i < out.size(); ++i)
      out[i].whole = function(operands.a[i].whole, second[i].whole);
  };
  if (type == DType::U64 && node.op != Primitive::Maximum && node.op != Primitive::Minimum &&
      node.op != Primitive::Where) {
    return each([&](Whole a, Whole b) {
      if (!a.is_point() || !b.is_point()) return whole_range(type);
      const std::uint64_t bits = on_u64(node, flip_if_u64(type, a.low), flip_if_u64(type, b.low));
      const std::int64_t held = flip_if_u64(type, static_cast<std::int64_t>(bits));
      return Whole{held, held};
    });
  }
  if (type != DType::Bool &&
      (node.op == Primitive::Not || (node.op >= Primitive::And && node.op <= Primitive::Xor)))
    return each([&](Whole a, Whole b) { return on_bits(node, a, b); });

  // clang-format off
  switch (node.op) {
    case Primitive::Neg: return each([=](Whole x, Whole) { return wrap(type, -Int128{x.high}, -Int128{x.low}); });
    case Primitive::Abs: return each([=](Whole x, Whole) { return whole_magnitude(type, x); });
    case Primitive::Sign: return each([](Whole x, Whole) { return whole_sign(x); });
    case Primitive::Not: return each([](Whole x, Whole) { return Whole{1 - x.high, 1 - x.low}; });
    case Primitive::Add:
      return each([=](Whole a, Whole b) { return wrap(type, Int128{a.low} + b.low, Int128{a.high} + b.high); });
    case Primitive::Sub:
      return each([=](Whole a, Whole b) { return wrap(type, Int128{a.low} - b.high, Int128{a.high} - b.low); });
    case Primitive::Mul: return each([=](Whole a, Whole b) { return multiply(type, a, b); });
    case Primitive::FloorDiv: case Primitive::Remainder: case Primitive::Fmod:
      return each([&](Whole a, Whole b) { return divide_wholes(node, a, b); });
    case Primitive::Pow: return each([=](Whole a, Whole b) { return whole_power(type, a, b); });
    case Primitive::Maximum: case Primitive::Or:
      return each([](Whole a, Whole b) { return Whole{std::max(a.low, b.low), std::max(a.high, b.high)}; });
    case Primitive::Minimum: case Primitive::And:
      return each([](Whole a, Whole b) { return Whole{std::min(a.low, b.low), std::min(a.high, b.high)}; });
    case Primitive::Xor: return each([](Whole a, Whole b) { return compare_intervals(Primitive::Ne, a, b); });
    case Primitive::Eq: case Primitive::Ne: case Primitive::Lt: case Primitive::Le:
      return each([&](Whole a, Whole b) { return compare_intervals(node.op, a, b); });
    case Primitive::Where:
      for (std::size_t i = 0; i < out.size(); ++i) {
        const Whole condition = operands.a[i].whole;
        out[i] = condition.is_point() ? (condition.low ? operands.b : operands.c)[i]
                                      : hull(type, operands.b[i], operands.c[i]);
      }
      return;
    default: internal_error("the reference has no {} on integers", primitive_name(node.op));
  }
  // clang-format on
}

}  // namespace autotune::codegen::reference
