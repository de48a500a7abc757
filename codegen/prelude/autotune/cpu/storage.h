// Conversions between how a value lies in memory and how it is computed with.
#pragma once

#include "autotune/cpu/pointwise.h"

namespace at {
namespace detail {

template <class S>
struct Storage {
  using Raw = S;
  using Compute = S;
};
template <>
struct Storage<f16> {
  using Raw = u16;
  using Compute = f32;
};
template <>
struct Storage<bf16> {
  using Raw = u16;
  using Compute = f32;
};
template <>
struct Storage<boolean> {
  using Raw = u8;
  using Compute = i32;
};

template <class S>
using Raw = typename Storage<S>::Raw;

// The nearest bf16 in each lane's upper half; the lower half is left over.
template <int N>
AT_INLINE vec<u32, N> bf16_in_upper_half(vec<f32, N> v) {
  const auto bits = (vec<u32, N>)v;
  return where(is_nan(v), bits | 0x400000u, bits + 0x7fffu + (bits >> 16 & 1u));
}

template <int N>
AT_INLINE vec<f32, N> from_bf16(vec<u16, N> bits) {
#if defined(AT_AVX512) && defined(__AVX512VBMI__)
  // One shuffle in place of a widening and a shift, on the CPUs where shuffling words is a single operation.
  if constexpr (N > 32) {
    return join(from_bf16(low(bits)), from_bf16(high(bits)));
  } else if constexpr (N >= 16) {
    using Words = Selectable<short, 32>;
    const auto spread = [&](short first) AT_LAMBDA {
      auto places = (Words)(iota<i16, 32>(2 * first, 1) >> i16(1));
      u32 upper_halves = 0xaaaaaaaa;
      // If LLVM sees these constants, it picks two instructions instead.
      asm("" : "+v"(places));
      asm("" : "+Yk"(upper_halves));
      const Words moved = __builtin_ia32_permvarhi512((Words)resize<32>(bits), places);
      return (vec<f32, 16>)__builtin_ia32_selectw_512(upper_halves, moved, Words{});
    };
    if constexpr (N == 16)
      return spread(0);
    else
      return join(spread(0), spread(16));
  }
#endif
  return (vec<f32, N>)(convert<u32>(bits) << 16);
}

template <int N>
AT_INLINE vec<u16, N> to_bf16(vec<f32, N> v) {
#if defined(AT_AVX512) && defined(__AVX512BF16__)
  // The instructions flush denormals, so a vector that holds one goes the long way.
  constexpr int kDenormal = 0x20;
  if constexpr (N > 32) {
    return join(to_bf16(low(v)), to_bf16(high(v)));
  } else if constexpr (N == 32) {
    const u16 first = __builtin_ia32_fpclassps512_mask(low(v), kDenormal, 0xffff);
    const u16 second = __builtin_ia32_fpclassps512_mask(high(v), kDenormal, 0xffff);
    if (__builtin_expect(__builtin_ia32_kortestzhi(first, second), true)) {
      return (vec<u16, N>)__builtin_ia32_cvtne2ps2bf16_512(high(v), low(v));
    }
  } else if constexpr (N == 16) {
    if (__builtin_expect(!__builtin_ia32_fpclassps512_mask(v, kDenormal, 0xffff), true)) {
      return (vec<u16, N>)__builtin_ia32_cvtneps2bf16_512_mask(v, Selectable<__bf16, N>{}, 0xffff);
    }
  } else if constexpr (N == 8) {
    if (__builtin_expect(!__builtin_ia32_fpclassps256_mask(v, kDenormal, 0xff), true)) {
      return (vec<u16, N>)__builtin_ia32_cvtneps2bf16_256_mask(v, Selectable<__bf16, N>{}, 0xff);
    }
  }
#endif
  return convert<u16>(bf16_in_upper_half(v) >> 16);
}

#if defined(__F16C__) || defined(__aarch64__)

template <int N>
AT_INLINE vec<f32, N> from_f16(vec<u16, N> bits) {
  return __builtin_convertvector((vec<_Float16, N>)bits, vec<f32, N>);
}

template <int N>
AT_INLINE vec<u16, N> to_f16(vec<f32, N> v) {
  return (vec<u16, N>)__builtin_convertvector(v, vec<_Float16, N>);
}

#else

template <int N>
AT_INLINE vec<f32, N> from_f16(vec<u16, N> bits) {
  const vec<i32, N> wide = convert<i32>(bits);
  const vec<i32, N> magnitude = wide & 0x7fff;
  const vec<i32, N> rebias = where(magnitude >= 0x7c00, splat<N>(224 << 23), splat<N>(112 << 23));
  const auto denormal = (vec<i32, N>)(convert<f32>(magnitude) * 0x1p-24f);
  return (vec<f32, N>)(where(magnitude < 0x400, denormal, (magnitude << 13) + rebias) | (wide >> 15 << 31));
}

template <int N>
AT_INLINE vec<u16, N> to_f16(vec<f32, N> v) {
  const vec<f32, N> magnitude = minimum_number(abs(v), splat<N>(65536.0f));
  const auto bits = (vec<i32, N>)magnitude;
  const vec<i32, N> normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13;
  // The spacing of floats above 0.5 is that of f16's denormals, so this sum does the rounding.
  const vec<i32, N> denormal = (vec<i32, N>)(magnitude + 0.5f) - (126 << 23);
  const vec<i32, N> result =
      where(is_nan(v), splat<N>(0x7e00), where(magnitude < 0x1p-14f, denormal, normal));
  return convert<u16>(result | ((vec<i32, N>)v >> 16 & 0x8000));
}

#endif

}  // namespace detail

// What a stored type is computed as: f32 for f16 and bf16, a mask's lane for boolean, else itself.
template <class S>
using compute = typename detail::Storage<S>::Compute;

namespace detail {

template <class S, int N>
AT_INLINE vec<compute<S>, N> widen(vec<Raw<S>, N> raw) {
  if constexpr (__is_same(S, f16))
    return from_f16(raw);
  else if constexpr (__is_same(S, bf16))
    return from_bf16(raw);
  else if constexpr (__is_same(S, boolean))
    return to_bool(raw);
  else
    return raw;
}

template <class S, int N>
AT_INLINE vec<Raw<S>, N> narrow(vec<compute<S>, N> v) {
  if constexpr (__is_same(S, f16))
    return to_f16(v);
  else if constexpr (__is_same(S, bf16))
    return to_bf16(v);
  else if constexpr (__is_same(S, boolean))
    return from_bool<u8>(v);
  else
    return v;
}

}  // namespace detail

template <int N>
AT_INLINE vec<f32, N> round_to_f16(vec<f32, N> v) {
  return detail::from_f16(detail::to_f16(v));
}

template <int N>
AT_INLINE vec<f32, N> round_to_bf16(vec<f32, N> v) {
  return (vec<f32, N>)(detail::bf16_in_upper_half(v) & 0xffff0000u);
}

}  // namespace at
