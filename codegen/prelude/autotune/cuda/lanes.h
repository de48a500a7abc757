// A thread's own short vector, which lives in registers.
#pragma once

#include "autotune/cuda/hardware.h"

#define AT_EACH_LANE AT_UNROLL for (int l = 0; l < N; ++l)
// The body of a function that returns `value`, of type `type`, in each lane l.
#define AT_LANES(type, value)            \
  vec<type, N> result;                   \
  AT_EACH_LANE result.lane[l] = (value); \
  return result

namespace at {

template <class T, int N>
struct vec {
  T lane[N];
  AT_INLINE T operator[](int l) const { return lane[l]; }
};

// Each lane is 0 or -1.
template <int N>
using mask = vec<i32, N>;

template <class T>
constexpr bool kIsFloat = T(0.5) != T(0);

template <class To, class From>
AT_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
AT_INLINE T infinity() {
  return T(bit_cast<f32>(0x7f800000));
}

template <class T>
AT_INLINE T not_a_number() {
  return T(bit_cast<f32>(0x7fc00000));
}

template <class T>
AT_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}

template <int N, class T>
AT_INLINE vec<T, N> splat(T scalar) {
  AT_LANES(T, scalar);
}

template <int N, class T>
AT_INLINE vec<T, N> broadcast(vec<T, 1> v) {
  return splat<N>(v.lane[0]);
}

template <class T, int N>
AT_INLINE vec<T, N> iota(i64 start, i64 step) {
  AT_LANES(T, T(start + l * step));
}

template <int N>
AT_INLINE mask<N> first_lanes(int count) {
  AT_LANES(i32, -i32(l < count));
}

AT_INLINE mask<1> truth(bool value) { return {{-i32(value)}}; }

template <class T, int N>
AT_INLINE vec<T, N> where(mask<N> m, vec<T, N> a, vec<T, N> b) {
  AT_LANES(T, m.lane[l] ? a.lane[l] : b.lane[l]);
}

template <int N>
AT_INLINE bool any(mask<N> m) {
  i32 found = 0;
  AT_EACH_LANE found |= m.lane[l];
  return found != 0;
}

// Lanes Phase, Phase + Stride, and so on.
template <int Stride, int Phase, class T, int M>
AT_INLINE vec<T, M / Stride> every(vec<T, M> v) {
  constexpr int N = M / Stride;
  AT_LANES(T, v.lane[l * Stride + Phase]);
}

template <class T, int M, class... Rest>
AT_INLINE auto interleave(vec<T, M> first, Rest... rest) {
  constexpr int kCount = 1 + sizeof...(Rest);
  constexpr int N = M * kCount;
  const vec<T, M> all[] = {first, rest...};
  AT_LANES(T, all[l % kCount].lane[l / kCount]);
}

}  // namespace at
