// Exact pointwise operations, with PyTorch's meaning.
#pragma once

#include "autotune/cpu/lanes.h"

// The head of a function from vectors of any type and length to one like them.
#define AT_POINTWISE        \
  template <class T, int N> \
  AT_INLINE vec<T, N>
#define AT_PREDICATE        \
  template <class T, int N> \
  AT_INLINE mask<N>

namespace at {

AT_PREDICATE eq(vec<T, N> a, vec<T, N> b) { return __builtin_convertvector(a == b, mask<N>); }
AT_PREDICATE ne(vec<T, N> a, vec<T, N> b) { return __builtin_convertvector(a != b, mask<N>); }
AT_PREDICATE lt(vec<T, N> a, vec<T, N> b) { return __builtin_convertvector(a < b, mask<N>); }
AT_PREDICATE le(vec<T, N> a, vec<T, N> b) { return __builtin_convertvector(a <= b, mask<N>); }
AT_PREDICATE is_nan(vec<T, N> a) { return ne(a, a); }
AT_PREDICATE to_bool(vec<T, N> a) { return ne(a, vec<T, N>{}); }

AT_POINTWISE logical_not(vec<T, N> a) { return ~a; }
AT_POINTWISE logical_and(vec<T, N> a, vec<T, N> b) { return a & b; }
AT_POINTWISE logical_or(vec<T, N> a, vec<T, N> b) { return a | b; }
AT_POINTWISE logical_xor(vec<T, N> a, vec<T, N> b) { return a ^ b; }

template <class To, int N>
AT_INLINE vec<To, N> from_bool(mask<N> m) {
  return where(m, splat<N>(To(1)), vec<To, N>{});
}

AT_POINTWISE neg(vec<T, N> a) { return -a; }
AT_POINTWISE add(vec<T, N> a, vec<T, N> b) { return a + b; }
AT_POINTWISE sub(vec<T, N> a, vec<T, N> b) { return a - b; }
AT_POINTWISE mul(vec<T, N> a, vec<T, N> b) { return a * b; }
AT_POINTWISE sqrt(vec<T, N> a) { return __builtin_elementwise_sqrt(a); }

// Rounds twice where the CPU has no fused instruction.
AT_POINTWISE fma(vec<T, N> a, vec<T, N> b, vec<T, N> c) {
#ifdef AT_FMA
  if constexpr (detail::kIsFloat<T>) return __builtin_elementwise_fma(a, b, c);
#endif
  return a * b + c;
}

AT_POINTWISE abs(vec<T, N> a) {
  if constexpr (__is_unsigned(T))
    return a;
  else
    return __builtin_elementwise_abs(a);
}

AT_POINTWISE copysign(vec<T, N> magnitude, vec<T, N> sign) {
  return __builtin_elementwise_copysign(magnitude, sign);
}

AT_POINTWISE sign(vec<T, N> a) {
  const vec<T, N> zero{};
  return where(lt(a, zero), splat<N>(T(-1)), from_bool<T>(lt(zero, a)));
}

// One instruction. When either is NaN, the result is `a`.
AT_POINTWISE maximum_number(vec<T, N> a, vec<T, N> b) { return where(lt(a, b), b, a); }
AT_POINTWISE minimum_number(vec<T, N> a, vec<T, N> b) { return where(lt(b, a), b, a); }

namespace detail {

// Written as two selects, this would become two comparisons and a blend, with three times the latency.
template <bool Greatest, class T, int N>
AT_INLINE vec<T, N> extreme_or_nan(vec<T, N> a, vec<T, N> b) {
#if defined(AT_AVX512) || defined(AT_AVX2)
  constexpr int kLanes = kRegisterLanes<f32>;
  if constexpr (__is_same(T, f32) && N >= kLanes) {
    const auto instruction = [](vec<T, kLanes> x, vec<T, kLanes> y) AT_LAMBDA -> vec<T, kLanes> {
#ifdef AT_AVX512
      return Greatest ? __builtin_ia32_maxps512(y, x, 4) : __builtin_ia32_minps512(y, x, 4);
#else
      return Greatest ? __builtin_ia32_maxps256(y, x) : __builtin_ia32_minps256(y, x);
#endif
    };
    return where(is_nan(b), b, by_register<kLanes>(instruction, a, b));
  }
#endif
  return where(is_nan(b), b, Greatest ? maximum_number(a, b) : minimum_number(a, b));
}

}  // namespace detail

// The test for NaN folds away when `b` is a constant.
AT_POINTWISE maximum(vec<T, N> a, vec<T, N> b) { return detail::extreme_or_nan<true>(a, b); }
AT_POINTWISE minimum(vec<T, N> a, vec<T, N> b) { return detail::extreme_or_nan<false>(a, b); }

#if defined(__SSE2__) && !defined(__SSE4_1__)
// With no rounding instruction, LLVM would call libm for each lane.
AT_POINTWISE round(vec<T, N> a) {
  const vec<T, N> whole = T(sizeof(T) == 4 ? 0x1p23 : 0x1p52);
  return where(lt(abs(a), whole), copysign(abs(a) + whole - whole, a), a);
}
AT_POINTWISE floor(vec<T, N> a) { return round(a) - from_bool<T>(lt(a, round(a))); }
AT_POINTWISE ceil(vec<T, N> a) { return -floor(-a); }
AT_POINTWISE trunc(vec<T, N> a) { return copysign(floor(abs(a)), a); }
#else
AT_POINTWISE round(vec<T, N> a) { return __builtin_elementwise_rint(a); }
AT_POINTWISE floor(vec<T, N> a) { return __builtin_elementwise_floor(a); }
AT_POINTWISE ceil(vec<T, N> a) { return __builtin_elementwise_ceil(a); }
AT_POINTWISE trunc(vec<T, N> a) { return __builtin_elementwise_trunc(a); }
#endif

namespace detail {

// Out of range, and for NaN, this gives the least integer as x86 does; a plain conversion would be poison.
template <class To, class T, int N>
AT_INLINE vec<To, N> truncate_to(vec<T, N> a) {
#ifdef __SSE2__
  if constexpr (sizeof(To) == 4 && sizeof(T) == 4) {
    constexpr int kLanes = kRegisterLanes<T>;
    const auto instruction = [](vec<T, kLanes> x) AT_LAMBDA -> vec<To, kLanes> {
#if defined(AT_AVX512)
      return __builtin_ia32_cvttps2dq512_mask(x, vec<To, kLanes>{}, 0xffff, 4);
#elif defined(AT_AVX2)
      return __builtin_ia32_cvttps2dq256(x);
#else
      return __builtin_ia32_cvttps2dq(x);
#endif
    };
    return by_register<kLanes>(instruction, a);
  }
#endif
  const vec<T, N> limit = T(sizeof(To) == 4 ? 0x1p31 : 0x1p63);
  return __builtin_convertvector(where(lt(abs(a), limit), a, -limit), vec<To, N>);
}

// Calls a scalar function on each lane, in a loop so that the code stays small.
template <class F, class T, int N, class... Rest>
AT_INLINE vec<T, N> each_lane(F f, vec<T, N> first, Rest... rest) {
  T results[N];
  AT_KEEP_LOOP
  for (int lane = 0; lane < N; ++lane) results[lane] = f(first[lane], rest[lane]...);
  return __builtin_bit_cast(vec<T, N>, results);
}

}  // namespace detail

template <class To, class T, int N>
AT_INLINE vec<To, N> convert(vec<T, N> a) {
  if constexpr (!detail::kIsFloat<T> || detail::kIsFloat<To>)
    return __builtin_convertvector(a, vec<To, N>);
  else if constexpr (__is_same(To, u64))
    return where(lt(a, splat<N>(T(0x1p63))), (vec<u64, N>)detail::truncate_to<i64>(a),
                 (vec<u64, N>)detail::truncate_to<i64>(a - T(0x1p64)));
  else if constexpr (__is_same(To, i64) || __is_same(To, u32))
    return __builtin_convertvector(detail::truncate_to<i64>(a), vec<To, N>);
  else
    return __builtin_convertvector(detail::truncate_to<i32>(a), vec<To, N>);
}

}  // namespace at
