// The instructions that sum products of u8 by i8. A lane is a word: four bytes, or two 16-bit numbers.
//
//   ByteDot   Takes                                  Needs
//   Dotted    four bytes, into 32 bits               AVX512-VNNI or AVX-VNNI
//   Bounded   eight bytes, in 16 bits and then 32    SSSE3, and weights that cannot overflow 16 bits
//   Widened   two 16-bit numbers, into 32 bits       nothing
//
// All are exact. Where a CPU lacks an instruction, plain arithmetic stands in for it.
#pragma once

#include "autotune/cpu/vector.h"

namespace at::detail {

template <int N>
using Words = vec<i32, N>;

// Keeps LLVM from regrouping a tile's sums, which would take more registers than there are.
template <int N>
AT_INLINE Words<N> pinned(Words<N> v) {
#ifdef __SSE2__
  if constexpr (4 * N <= AT_REGISTER_BYTES) asm volatile("" : "+v"(v));
#endif
  return v;
}

// Each lane is the sum of the products of its two i16.
template <int N>
AT_INLINE Words<N> dot_halves(Words<N> a, Words<N> b) {
  using Halves = Selectable<short, 2 * N>;
#ifdef AT_AVX512
  if constexpr (N == 16) return (Words<N>)__builtin_ia32_pmaddwd512((Halves)a, (Halves)b);
#endif
#ifdef __AVX2__
  if constexpr (N == 8) return (Words<N>)__builtin_ia32_pmaddwd256((Halves)a, (Halves)b);
#endif
#ifdef __SSE2__
  if constexpr (N == 4) return (Words<N>)__builtin_ia32_pmaddwd128((Halves)a, (Halves)b);
#endif
  return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
}

template <int N>
AT_INLINE Words<N> add_halves(Words<N> a, Words<N> b) {
  return (Words<N>)((vec<i16, 2 * N>)a + (vec<i16, 2 * N>)b);
}

// Each half of a lane is the sum of the products of its two bytes, which must fit an i16.
template <int N>
AT_INLINE Words<N> dot_byte_pairs(Words<N> a, Words<N> b) {
  using Bytes = Selectable<char, 4 * N>;
#ifdef AT_AVX512
  if constexpr (N == 16) return (Words<N>)__builtin_ia32_pmaddubsw512((Bytes)a, (Bytes)b);
#endif
#ifdef __AVX2__
  if constexpr (N == 8) return (Words<N>)__builtin_ia32_pmaddubsw256((Bytes)a, (Bytes)b);
#endif
#ifdef __SSSE3__
  if constexpr (N == 4) return (Words<N>)__builtin_ia32_pmaddubsw128((Bytes)a, (Bytes)b);
#endif
  using Halves = vec<i16, 2 * N>;
  const auto x = (vec<u16, 2 * N>)a;
  const auto y = (Halves)b;
  return (Words<N>)((Halves)(x & u16(255)) * (y << i16(8) >> i16(8)) + (Halves)(x >> u16(8)) * (y >> i16(8)));
}

// Adds the products of a lane's four bytes to `sum`.
template <int N>
AT_INLINE Words<N> add_byte_dot(Words<N> a, Words<N> b, Words<N> sum) {
#if defined(AT_AVX512) && defined(__AVX512VNNI__)
  if constexpr (N == 16) return __builtin_ia32_vpdpbusd512(sum, a, b);
#elif defined(__AVXVNNI__)
  if constexpr (N == 8) return __builtin_ia32_vpdpbusd256(sum, a, b);
#endif
  AT_UNROLL
  for (int byte = 0; byte < 4; ++byte) sum += (a >> 8 * byte & 255) * (b << (24 - 8 * byte) >> 24);
  return sum;
}

}  // namespace at::detail
