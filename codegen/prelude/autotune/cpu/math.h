// Transcendental functions. docs/design/maths.md states their errors. On one target a lane's result depends
// neither on the vector's length nor on the other lanes.
#pragma once

#include "autotune/cpu/math_kernels.h"

namespace at {

// exp(x) for x <= 0 or NaN.
AT_POINTWISE exp_nonpositive(vec<T, N> x) {
  if constexpr (sizeof(T) == 8) {
    return detail::exp_f64(x);
  } else {
#ifdef AT_AVX512_MATH
    return detail::exp_by_table(x);
#else
    // At the bound the biased exponent is 0, and so is the result.
    const detail::ExpArgument<T, N> argument(detail::at_least(x, -88));
    return detail::polynomial(argument.rest, detail::kExp) * detail::from_exponent<T>(argument.exponent);
#endif
  }
}

AT_POINTWISE exp(vec<T, N> x) {
  if constexpr (sizeof(T) == 8) {
    return detail::exp_f64(x);
  } else {
#ifdef AT_AVX512_MATH
    return detail::exp_by_table(detail::at_most(x, 89));
#else
    // 2^128 is not a float, so for positive x one factor of 2 moves to the polynomial.
    const detail::ExpArgument<T, N> argument(detail::at_most(detail::at_least(x, -88), 89));
    const vec<T, N> power = detail::polynomial(argument.rest, detail::kExp);
    const mask<N> positive = x > 0.0f;
    return (power + (vec<T, N>)((mask<N>)power & positive)) *
           detail::from_exponent<T>(argument.exponent + positive);
#endif
  }
}

AT_POINTWISE expm1(vec<T, N> x) {
  if constexpr (sizeof(T) == 8) {
    return detail::each_lane([](T v) { return __builtin_expm1(v); }, x);
  } else {
    const detail::ExpArgument<T, N> argument(detail::at_most(detail::at_least(x, -20), 89));
    const vec<T, N> r = argument.rest;
    const vec<T, N> small = fma(r * r, detail::polynomial(r, detail::kExpm1), r);
    const vec<T, N> half_scale = detail::from_exponent<T>(argument.exponent - 1);
    return where(abs(x) < 0x1p-25f, x, fma(small, half_scale, half_scale - 0.5f) * 2.0f);
  }
}

AT_POINTWISE sigmoid(vec<T, N> x) {
  const vec<T, N> one = T(1);
  if constexpr (sizeof(T) == 8) {
    return one / (exp(-x) + one);
  } else {
    // These forms of exp overflow early, from 88.4 on, where the sigmoid is denormal anyway.
    const vec<T, N> exponent = -detail::at_most(detail::at_least(x, -89), 30);
#ifdef AT_AVX512_MATH
    const detail::TableArgument<N> argument(exponent);
    const vec<T, N> near_one = fma(argument.rest, detail::polynomial(argument.rest, detail::kExpSlope), one);
    return one / fma(argument.scaled(argument.power, splat<N>(-1)), near_one, one);
#else
    const detail::ExpArgument<T, N> argument(exponent);
    return one / fma(detail::polynomial(argument.rest, detail::kExp),
                     detail::from_exponent<T>(argument.exponent), one);
#endif
  }
}

AT_POINTWISE log(vec<T, N> x) {
  const detail::LogArgument<T, N> argument(x);
  const vec<T, N> f = argument.mantissa - T(1);
  vec<T, N> near_one;
  if constexpr (sizeof(T) == 4) {
    near_one = fma(f * f, detail::polynomial(f, detail::kLog), f);
  } else {
    // log(1 + f) = 2 atanh(s), and 2 s = f - s f.
    const vec<T, N> s = f / (f + T(2));
    near_one = fma(s, fma(s * s, detail::polynomial(s * s, detail::kLogF64), -f), f);
  }
  return fma(argument.exponent, splat<N>(T(detail::kLn2)), near_one);
}

AT_POINTWISE log1p(vec<T, N> x) {
  const vec<T, N> sum = x + T(1);
  // What rounding the sum lost, times the logarithm's slope. It is NaN only where the logarithm is not
  // finite.
  const vec<T, N> lost = (x - (sum - T(1))) / sum;
  return copysign(log(sum) + maximum_number(splat<N>(T(-1)), lost), x);
}

AT_POINTWISE sin(vec<T, N> x) {
  if constexpr (sizeof(T) == 8)
    return detail::each_lane([](T v) { return __builtin_sin(v); }, x);
  else
    return detail::sine_wave<false>(x);
}

AT_POINTWISE cos(vec<T, N> x) {
  if constexpr (sizeof(T) == 8)
    return detail::each_lane([](T v) { return __builtin_cos(v); }, x);
  else
    return detail::sine_wave<true>(x);
}

AT_POINTWISE tanh(vec<T, N> x) {
  if constexpr (sizeof(T) == 8) {
    return detail::each_lane([](T v) { return __builtin_tanh(v); }, x);
  } else {
    const vec<T, N> a = detail::at_most(abs(x), detail::kTanhLimit);
#ifdef AT_AVX512_MATH
    // A float's upper bits are a logarithm, so the pieces widen as the curve flattens.
    const auto piece = (vec<i32, N>)fma(a, splat<N>(detail::kTanhPieceScale), splat<N>(2.0f)) >> 20;
    return copysign(detail::piecewise(a, piece, detail::kTanh), x);
#else
    const detail::ExpArgument<T, N> argument(a + a);
    const vec<T, N> r = argument.rest;
    const vec<T, N> scale = detail::from_exponent<T>(argument.exponent);
    const vec<T, N> grown = fma(fma(r * r, detail::polynomial(r, detail::kExpm1), r), scale, scale - 1.0f);
    return copysign(grown / (grown + 2.0f), x);
#endif
  }
}

AT_POINTWISE erf(vec<T, N> x) {
  if constexpr (sizeof(T) == 8) {
    return detail::each_lane([](T v) { return __builtin_erf(v); }, x);
  } else {
    const vec<T, N> a = detail::at_most(abs(x), detail::kErfLimit);
    const vec<i32, N> piece = detail::piece_of(a, detail::kErfPiece);
#ifdef AT_AVX512_MATH
    return copysign(detail::piecewise(a, piece, detail::kErf), x);
#else
    return copysign(detail::piecewise(a - detail::look_up(detail::kErfOrigins, piece), piece, detail::kErf),
                    x);
#endif
  }
}

AT_POINTWISE rsqrt(vec<T, N> x) {
#ifdef AT_AVX512_MATH
  if constexpr (sizeof(T) == 4) {
    const auto estimate = [](vec<T, 16> v) AT_LAMBDA -> vec<T, 16> {
      return __builtin_ia32_rsqrt14ps512_mask(v, v, 0xffff);
    };
    // One Newton step. At 0 and infinity it gives NaN, but there the estimate is exact.
    const vec<T, N> y = detail::by_register<16>(estimate, x);
    const vec<T, N> error = fma(-(x * y), y, splat<N>(1.0f));
    return where(is_nan(error), y, fma(y * 0.5f, error, y));
  }
#endif
  return T(1) / sqrt(x);
}

AT_POINTWISE pow(vec<T, N> x, vec<T, N> y) {
  if constexpr (!detail::kIsFloat<T>)
    return detail::pow_integer(x, y);
  else if constexpr (sizeof(T) == 4)
    return detail::pow_f32(x, y);
  else
    return detail::each_lane([](T a, T b) { return __builtin_pow(a, b); }, x, y);
}

}  // namespace at
