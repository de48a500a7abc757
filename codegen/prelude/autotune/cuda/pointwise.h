// The pointwise operations, with PyTorch's meaning. Approximations are CUDA's own full-precision functions.
#pragma once

#include "autotune/cuda/lanes.h"

namespace at {
namespace scalar {

#define AT_C_FUNCTION(name)                          \
  AT_INLINE f32 name(f32 x) { return ::name##f(x); } \
  AT_INLINE f64 name(f64 x) { return ::name(x); }
// clang-format off
AT_C_FUNCTION(sqrt) AT_C_FUNCTION(rsqrt) AT_C_FUNCTION(exp) AT_C_FUNCTION(expm1) AT_C_FUNCTION(log)
AT_C_FUNCTION(log1p) AT_C_FUNCTION(sin) AT_C_FUNCTION(cos) AT_C_FUNCTION(tanh) AT_C_FUNCTION(erf)
AT_C_FUNCTION(floor) AT_C_FUNCTION(ceil) AT_C_FUNCTION(trunc) AT_C_FUNCTION(rint) AT_C_FUNCTION(fabs)

AT_INLINE f32 copysign(f32 a, f32 b) { return ::copysignf(a, b); }
// clang-format on
AT_INLINE f64 copysign(f64 a, f64 b) { return ::copysign(a, b); }

// Integers wrap, which in C++ only unsigned ones may.
template <class T>
AT_INLINE auto wrapping(T a) {
  if constexpr (kIsFloat<T>)
    return a;
  else if constexpr (sizeof(T) == 8)
    return u64(a);
  else
    return u32(a);
}

template <class T>
AT_INLINE T abs(T a) {
  if constexpr (kIsFloat<T>)
    return fabs(a);
  else
    return a < 0 ? T(-wrapping(a)) : a;
}

AT_INLINE f32 fma(f32 a, f32 b, f32 c) { return ::fmaf(a, b, c); }
AT_INLINE f64 fma(f64 a, f64 b, f64 c) { return ::fma(a, b, c); }
template <class T>
AT_INLINE T fma(T a, T b, T c) {
  return T(wrapping(a) * wrapping(b) + wrapping(c));
}

// An integer divided by 0 gives an arbitrary value, and MIN / -1 wraps.
template <class T>
AT_INLINE T truncated_quotient(T a, T b) {
  if (T(-1) < 0 && b == T(-1)) return T(-wrapping(a));
  return b == 0 ? a : T(a / b);
}

AT_INLINE f32 fmod(f32 a, f32 b) { return ::fmodf(a, b); }
AT_INLINE f64 fmod(f64 a, f64 b) { return ::fmod(a, b); }
template <class T>
AT_INLINE T fmod(T a, T b) {
  return T(wrapping(a) - wrapping(truncated_quotient(a, b)) * wrapping(b));
}

// Whether a truncating division's remainder shows that it rounded up.
template <class T>
AT_INLINE bool rounded_up(T rest, T b) {
  return rest != 0 && (rest < 0) != (b < 0);
}

template <class T>
AT_INLINE T remainder(T a, T b) {
  const T rest = fmod(a, b);
  return rounded_up(rest, b) ? T(rest + b) : rest;
}

template <class T>
AT_INLINE T floor_div(T a, T b) {
  const T rest = fmod(a, b);
  if constexpr (kIsFloat<T>) {
    // floor(a / b) is one too many when the quotient rounds up to an integer, so start from the remainder.
    if (b == 0) return a / b;
    const T near = (a - rest) / b - T(rounded_up(rest, b));
    return near == 0 ? copysign(T(0), a / b) : floor(near) + T(near - floor(near) > T(0.5));
  } else {
    return T(wrapping(truncated_quotient(a, b)) - rounded_up(rest, b));
  }
}

// CUDA's own may be 2 ULP off where the power is exact. So this first tries roots and products, for as long
// as none of them rounds.
AT_INLINE f64 pow(f64 a, f64 b) {
  const auto is_product = [](f64 x, f64 y, f64 product) AT_LAMBDA { return fma(x, y, -product) == 0; };
  f64 base = b < 0 ? 1 / a : a, count = fabs(b), power = 1;
  bool exact =
      a != 0 && count <= 1074 && floor(count * 1024) == count * 1024 && (b >= 0 || is_product(a, base, 1));
  for (; exact && floor(count) != count; count *= 2) {
    const f64 root = sqrt(base);
    exact = is_product(root, root, base);
    base = root;
  }
  for (u32 rest = exact ? u32(count) : 0; exact && rest != 0; rest >>= 1) {
    if (rest & 1) {
      exact = is_product(power, base, power * base);
      power *= base;
    }
    if (rest > 1) exact = exact && is_product(base, base, base * base);
    base *= base;
  }
  return exact ? power : ::pow(a, b);
}
// Rounded once, so that a power which f32 can hold is exact.
AT_INLINE f32 pow(f32 a, f32 b) { return f32(::pow(f64(a), f64(b))); }
// A negative exponent gives 0, unless the base is 1 or -1.
template <class T>
AT_INLINE T pow(T base, T exponent) {
  if (exponent < 0) return base == 1 || base == T(-1) ? (exponent & 1 ? base : T(1)) : T(0);
  auto power = wrapping(T(1));
  for (auto square = wrapping(base); exponent != 0; exponent >>= 1, square *= square) {
    if (exponent & 1) power *= square;
  }
  return T(power);
}

// Out of range a float gives an arbitrary integer, and never undefined behaviour.
template <class To, class T>
AT_INLINE To convert(T a) {
  if constexpr (!kIsFloat<T> || kIsFloat<To>)
    return To(a);
  else if constexpr (sizeof(To) >= 4 && To(-1) > 0)
    return To(convert<i64>(a < T(0x1p63) ? a : a - T(0x1p64)));
  else if constexpr (sizeof(To) == 8)
    return i64(fabs(a) < T(0x1p63) ? a : T(-0x1p63));
  else
    return To(i32(fabs(a) < T(0x1p31) ? a : T(-0x1p31)));
}

}  // namespace scalar

AT_INLINE f32 widen(bf16 half) { return bit_cast<f32>(u32(half.bits) << 16); }

// Each defines a function of vectors from an expression in the scalars a and b.
#define AT_UNARY(name, type, value)           \
  template <class T, int N>                   \
  AT_INLINE vec<type, N> name(vec<T, N> as) { \
    vec<type, N> result;                      \
    AT_EACH_LANE {                            \
      const T a = as.lane[l];                 \
      result.lane[l] = type(value);           \
    }                                         \
    return result;                            \
  }
#define AT_BINARY(name, type, value)                        \
  template <class T, int N>                                 \
  AT_INLINE vec<type, N> name(vec<T, N> as, vec<T, N> bs) { \
    vec<type, N> result;                                    \
    AT_EACH_LANE {                                          \
      const T a = as.lane[l], b = bs.lane[l];               \
      result.lane[l] = type(value);                         \
    }                                                       \
    return result;                                          \
  }

AT_UNARY(neg, T, -scalar::wrapping(a))
AT_UNARY(abs, T, scalar::abs(a))
AT_UNARY(sign, T, (a > 0) - (a < 0))
AT_UNARY(sqrt, T, scalar::sqrt(a))
AT_UNARY(rsqrt, T, scalar::rsqrt(a))
AT_UNARY(exp, T, scalar::exp(a))
AT_UNARY(exp_nonpositive, T, scalar::exp(a))
AT_UNARY(expm1, T, scalar::expm1(a))
AT_UNARY(log, T, scalar::log(a))
AT_UNARY(log1p, T, scalar::log1p(a))
AT_UNARY(sin, T, scalar::sin(a))
AT_UNARY(cos, T, scalar::cos(a))
AT_UNARY(tanh, T, scalar::tanh(a))
AT_UNARY(erf, T, scalar::erf(a))
AT_UNARY(sigmoid, T, 1 / (1 + scalar::exp(-a)))
AT_UNARY(floor, T, scalar::floor(a))
AT_UNARY(ceil, T, scalar::ceil(a))
AT_UNARY(round, T, scalar::rint(a))
AT_UNARY(trunc, T, scalar::trunc(a))
AT_UNARY(round_to_f16, T, widen(to_f16(a)))
AT_UNARY(round_to_bf16, T, widen(to_bf16(a)))
AT_UNARY(is_nan, i32, -i32(a != a))
AT_UNARY(to_bool, i32, -i32(a != 0))
AT_UNARY(logical_not, T, ~a)

AT_BINARY(add, T, scalar::wrapping(a) + scalar::wrapping(b))
AT_BINARY(sub, T, scalar::wrapping(a) - scalar::wrapping(b))
AT_BINARY(mul, T, scalar::wrapping(a) * scalar::wrapping(b))
AT_BINARY(div, T, a / b)
AT_BINARY(floor_div, T, scalar::floor_div(a, b))
AT_BINARY(remainder, T, scalar::remainder(a, b))
AT_BINARY(fmod, T, scalar::fmod(a, b))
AT_BINARY(pow, T, scalar::pow(a, b))
AT_BINARY(maximum, T, a < b || b != b ? b : a)
AT_BINARY(maximum_number, T, a < b ? b : a)
AT_BINARY(minimum, T, b < a || b != b ? b : a)
AT_BINARY(eq, i32, -i32(a == b))
AT_BINARY(ne, i32, -i32(a != b))
AT_BINARY(lt, i32, -i32(a < b))
AT_BINARY(le, i32, -i32(a <= b))
AT_BINARY(logical_and, T, a& b)
AT_BINARY(logical_or, T, a | b)
AT_BINARY(logical_xor, T, a ^ b)

template <class T, int N>
AT_INLINE vec<T, N> fma(vec<T, N> a, vec<T, N> b, vec<T, N> c) {
  AT_LANES(T, scalar::fma(a.lane[l], b.lane[l], c.lane[l]));
}

template <class To, class T, int N>
AT_INLINE vec<To, N> convert(vec<T, N> a) {
  AT_LANES(To, scalar::convert<To>(a.lane[l]));
}

template <class To, int N>
AT_INLINE vec<To, N> from_bool(mask<N> m) {
  AT_LANES(To, m.lane[l] ? To(1) : To(0));
}

}  // namespace at
