// The vector type, masks, and the ways to build, split and join vectors.
#pragma once

#include "autotune/scalar.h"

// Comparing vectors of bytes gives a vector of plain `char`, whose true must widen to -1.
static_assert(char(-1) < 0, "compile with -fsigned-char");

// No vector crosses a call, so the calling convention for wide ones does not matter.
#pragma clang diagnostic ignored "-Wpsabi"

#define AT_INLINE inline __attribute__((always_inline))
#define AT_LAMBDA __attribute__((always_inline))
#define AT_UNROLL _Pragma("clang loop unroll(full)")
#define AT_KEEP_LOOP _Pragma("clang loop unroll(disable) vectorize(disable) interleave(disable)")

#if defined(__AVX512F__) && defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
#define AT_AVX512 1
#define AT_REGISTER_BYTES 64
#elif defined(__AVX2__)
#define AT_AVX2 1
#define AT_REGISTER_BYTES 32
#else
#define AT_REGISTER_BYTES 16
#endif

// Its tables give other last bits than the polynomials that every CPU has.
#if defined(AT_AVX512) && !defined(AT_SAME_BITS)
#define AT_AVX512_MATH 1
#endif

#if defined(__FMA__) || defined(__ARM_FEATURE_FMA) || defined(__FP_FAST_FMAF)
#define AT_FMA 1
#endif

namespace at {

template <class T, int N>
using vec = T __attribute__((ext_vector_type(N)));

// Each lane is 0 or -1.
template <int N>
using mask = vec<i32, N>;

namespace detail {

template <class T>
constexpr bool kIsFloat = __is_floating_point(T);
template <class T>
constexpr int kRegisterLanes = AT_REGISTER_BYTES / sizeof(T);

template <int Bytes>
struct Integers;
template <>
struct Integers<1> {
  using Signed = i8;
  using Unsigned = u8;
};
template <>
struct Integers<2> {
  using Signed = i16;
  using Unsigned = u16;
};
template <>
struct Integers<4> {
  using Signed = i32;
  using Unsigned = u32;
};
template <>
struct Integers<8> {
  using Signed = i64;
  using Unsigned = u64;
};
template <class T>
using Signed = typename Integers<sizeof(T)>::Signed;
template <class T>
using Unsigned = typename Integers<sizeof(T)>::Unsigned;

// `?:` on this flavour of vector is a select; on `vec` it is bitwise logic, which hides minima from LLVM.
template <class T, int N>
using Selectable = T __attribute__((vector_size(N * sizeof(T))));

template <class T, T... I>
struct Sequence {};
template <int... I>
using Indices = Sequence<int, I...>;
template <int N>
using IndicesBelow = __make_integer_seq<Sequence, int, N>;

template <int First, int Step, class T, int N, int... I>
AT_INLINE vec<T, sizeof...(I)> pick(vec<T, N> a, vec<T, N> b, Indices<I...>) {
  return (vec<T, sizeof...(I)>)__builtin_shufflevector(a, b, (First + I * Step)...);
}

template <class T, int N, int... I>
AT_INLINE vec<T, sizeof...(I)> pad_or_cut(vec<T, N> v, Indices<I...>) {
  return (vec<T, sizeof...(I)>)__builtin_shufflevector(v, vec<T, N>{}, (I < N ? I : N + I % N)...);
}

template <class T, int... I>
AT_INLINE vec<T, sizeof...(I)> lane_numbers(Indices<I...>) {
  return vec<T, sizeof...(I)>{T(I)...};
}

// The first M lanes; new ones are 0.
template <int M, class T, int N>
AT_INLINE vec<T, M> resize(vec<T, N> v) {
  return pad_or_cut(v, IndicesBelow<M>{});
}
template <class T, int N>
AT_INLINE vec<T, N / 2> low(vec<T, N> v) {
  return pick<0, 1>(v, v, IndicesBelow<N / 2>{});
}
template <class T, int N>
AT_INLINE vec<T, N / 2> high(vec<T, N> v) {
  return pick<N / 2, 1>(v, v, IndicesBelow<N / 2>{});
}
template <class T, int N>
AT_INLINE vec<T, 2 * N> join(vec<T, N> a, vec<T, N> b) {
  return pick<0, 1>(a, b, IndicesBelow<2 * N>{});
}

// Applies `f`, an instruction that exists only for R lanes, to vectors of any length.
template <int R, class F, class T, int N, class... Rest>
AT_INLINE auto by_register(F f, vec<T, N> first, Rest... rest) {
  if constexpr (N == R) {
    return f(first, rest...);
  } else if constexpr (N < R) {
    return resize<N>(f(resize<R>(first), resize<R>(rest)...));
  } else {
    return join(by_register<R>(f, low(first), low(rest)...), by_register<R>(f, high(first), high(rest)...));
  }
}

#ifdef AT_AVX512
// Bit l is lane l.
template <int N>
AT_INLINE u64 mask_bits(mask<N> m) {
  if constexpr (N < 4)
    return mask_bits(resize<4>(m));
  else if constexpr (N == 4)
    return __builtin_ia32_cvtd2mask128(m);
  else if constexpr (N == 8)
    return __builtin_ia32_cvtd2mask256(m);
  else if constexpr (N == 16)
    return __builtin_ia32_cvtd2mask512(m);
  else
    return mask_bits(low(m)) | mask_bits(high(m)) << N / 2;
}
#endif

}  // namespace detail

template <int N, class T>
AT_INLINE vec<T, N> splat(T scalar) {
  return (vec<T, N>)scalar;
}

template <int N, class T>
AT_INLINE vec<T, N> broadcast(vec<T, 1> v) {
  return (vec<T, N>)v[0];
}

template <class T, int N>
AT_INLINE vec<T, N> iota(T start, T step) {
  return detail::lane_numbers<T>(detail::IndicesBelow<N>{}) * step + start;
}

template <int N>
AT_INLINE mask<N> first_lanes(i64 count) {
  return detail::lane_numbers<i32>(detail::IndicesBelow<N>{}) < i32(count);
}

template <class T, int N>
AT_INLINE vec<T, N> where(mask<N> m, vec<T, N> a, vec<T, N> b) {
  using Condition = detail::Selectable<detail::Signed<T>, N>;
  using Value = detail::Selectable<T, N>;
  return (vec<T, N>)(__builtin_convertvector(m, Condition) < 0 ? (Value)a : (Value)b);
}

template <int N>
AT_INLINE bool any(mask<N> m) {
#ifdef AT_AVX512
  return detail::mask_bits(m) != 0;
#else
  return __builtin_reduce_or(m) < 0;
#endif
}

}  // namespace at
