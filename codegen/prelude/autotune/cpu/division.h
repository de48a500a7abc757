// Quotients and remainders. None traps: an integer divided by 0 gives an arbitrary value, and MIN / -1 wraps.
#pragma once

#include "autotune/cpu/pointwise.h"

namespace at {

AT_POINTWISE div(vec<T, N> a, vec<T, N> b) { return a / b; }

namespace detail {

AT_POINTWISE truncated_quotient(vec<T, N> a, vec<T, N> b) {
  if constexpr (sizeof(T) <= 4 && N >= 4) {
    // There is no vector integer division, but a float with bits to spare gives the same quotient.
    if (!__builtin_constant_p(b[0])) {
      if constexpr (sizeof(T) == 4)
        return convert<T>(convert<f64>(a) / convert<f64>(b));
      else
        return convert<T>(convert<f32>(a) / convert<f32>(b));
    }
  }
  const mask<N> negates = __is_signed(T) ? eq(b, splat<N>(T(-1))) : mask<N>{};
  return where(negates, -a, a / where(negates | ~to_bool(b), splat<N>(T(1)), b));
}

// Where a truncating division's remainder shows that it rounded up.
AT_PREDICATE rounded_up(vec<T, N> rest, vec<T, N> b) {
  return to_bool(rest) & (lt(rest, vec<T, N>{}) ^ lt(b, vec<T, N>{}));
}

}  // namespace detail

AT_POINTWISE fmod(vec<T, N> a, vec<T, N> b) {
  if constexpr (!detail::kIsFloat<T>) {
    return a - detail::truncated_quotient(a, b) * b;
  } else if constexpr (sizeof(T) == 8) {
    return detail::each_lane([](T x, T y) { return __builtin_fmod(x, y); }, a, b);
  } else {
    // In f64 every step is exact while the quotient has at most 28 bits.
    const vec<f64, N> quotient = trunc(convert<f64>(a) / convert<f64>(b));
    if (__builtin_expect(any(le(splat<N>(0x1p28), abs(quotient))), false)) {
      return detail::each_lane([](T x, T y) { return __builtin_fmodf(x, y); }, a, b);
    }
    const vec<T, N> rest = convert<T>(convert<f64>(a) - quotient * convert<f64>(b));
    return where(lt(abs(a), abs(b)), a, copysign(rest, a));
  }
}

AT_POINTWISE remainder(vec<T, N> a, vec<T, N> b) {
  const vec<T, N> rest = fmod(a, b);
  return where(detail::rounded_up(rest, b), rest + b, rest);
}

AT_POINTWISE floor_div(vec<T, N> a, vec<T, N> b) {
  if constexpr (detail::kIsFloat<T>) {
    // floor(a / b) is one too many when the quotient rounds up to an integer, so start from the remainder.
    const vec<T, N> rest = fmod(a, b);
    const vec<T, N> near = (a - rest) / b - from_bool<T>(detail::rounded_up(rest, b));
    const vec<T, N> whole = floor(near) + from_bool<T>(lt(splat<N>(T(0.5)), near - floor(near)));
    return where(to_bool(b), where(to_bool(near), whole, copysign(vec<T, N>{}, a / b)), a / b);
  } else {
    const vec<T, N> quotient = detail::truncated_quotient(a, b);
    return quotient - from_bool<T>(detail::rounded_up(a - quotient * b, b));
  }
}

}  // namespace at
