// Loads and stores. They need only element alignment and convert between stored and computed types. An
// inactive lane, one past `count` or off in a mask, is never accessed and reads as 0.
#pragma once

#include "autotune/cpu/storage.h"

namespace at {
namespace detail {

template <int N, class T>
AT_INLINE vec<T, N> read(const T* p) {
  vec<T, N> v;
  __builtin_memcpy(&v, p, sizeof v);
  return v;
}

template <class T, int N>
AT_INLINE void write(T* p, vec<T, N> v) {
  __builtin_memcpy(p, &v, sizeof v);
}

#if defined(AT_AVX512)

constexpr int kNarrowestMaskedBytes = 16;

// The builtins disagree on whether they take a pointer to an element or to a vector.
struct AnyPointer {
  const void* address;
  template <class P>
  AT_INLINE operator P*() const {
    return (P*)address;
  }
};

// Expands to one branch for each element size at one register width.
#define AT_EACH_SIZE(DO, WIDTH)      \
  if constexpr (sizeof(T) == 1)      \
    DO(qi##WIDTH##_mask, char);      \
  else if constexpr (sizeof(T) == 2) \
    DO(hi##WIDTH##_mask, short);     \
  else if constexpr (sizeof(T) == 4) \
    DO(si##WIDTH##_mask, int);       \
  else                               \
    DO(di##WIDTH##_mask, long long)
#define AT_READ(NAME, E) \
  return (vec<T, N>)__builtin_ia32_loaddqu##NAME(AnyPointer{p}, Selectable<E, N>{}, bits)
#define AT_WRITE(NAME, E) __builtin_ia32_storedqu##NAME(AnyPointer{p}, (Selectable<E, N>)v, bits)

template <int N, class T>
AT_INLINE vec<T, N> read_bits(const T* p, u64 bits) {
  constexpr int kBytes = N * sizeof(T);
  if constexpr (kBytes > 64) {
    return join(read_bits<N / 2>(p, bits), read_bits<N / 2>(p + N / 2, bits >> N / 2));
  } else if constexpr (kBytes == 64) {
    AT_EACH_SIZE(AT_READ, 512);
  } else if constexpr (kBytes == 32) {
    AT_EACH_SIZE(AT_READ, 256);
  } else if constexpr (kBytes == 16) {
    AT_EACH_SIZE(AT_READ, 128);
  } else {
    return resize<N>(read_bits<16 / sizeof(T)>(p, bits));
  }
}

template <class T, int N>
AT_INLINE void write_bits(T* p, vec<T, N> v, u64 bits) {
  constexpr int kBytes = N * sizeof(T);
  if constexpr (kBytes > 64) {
    write_bits(p, low(v), bits);
    write_bits(p + N / 2, high(v), bits >> N / 2);
  } else if constexpr (kBytes == 64) {
    AT_EACH_SIZE(AT_WRITE, 512);
  } else if constexpr (kBytes == 32) {
    AT_EACH_SIZE(AT_WRITE, 256);
  } else if constexpr (kBytes == 16) {
    AT_EACH_SIZE(AT_WRITE, 128);
  } else {
    write_bits(p, resize<16 / sizeof(T)>(v), bits);
  }
}

#undef AT_EACH_SIZE
#undef AT_READ
#undef AT_WRITE

// For fewer than 64.
AT_INLINE u64 first_bits(i64 count) { return (u64(1) << count) - 1; }

#elif defined(AT_AVX2)

constexpr int kNarrowestMaskedBytes = 32;

// These two take elements of 4 or 8 bytes, and move them as 4-byte words.
template <class T, int N>
AT_INLINE vec<T, N> read_words(const T* p, mask<N> m) {
  if constexpr (N * sizeof(T) > 32) {
    return join(read_words(p, low(m)), read_words(p + N / 2, high(m)));
  } else if constexpr (N * sizeof(T) < 32) {
    return resize<N>(read_words(p, resize<32 / sizeof(T)>(m)));
  } else {
    using Words = Selectable<i32, 8>;
    return (vec<T, N>)__builtin_ia32_maskloadd256((const Words*)p, (Words)convert<Signed<T> >(m));
  }
}

template <class T, int N>
AT_INLINE void write_words(T* p, vec<T, N> v, mask<N> m) {
  if constexpr (N * sizeof(T) > 32) {
    write_words(p, low(v), low(m));
    write_words(p + N / 2, high(v), high(m));
  } else if constexpr (N * sizeof(T) < 32) {
    write_words(p, resize<32 / sizeof(T)>(v), resize<32 / sizeof(T)>(m));
  } else {
    using Words = Selectable<i32, 8>;
    __builtin_ia32_maskstored256((Words*)p, (Words)convert<Signed<T> >(m), (Words)v);
  }
}

#endif

#if defined(AT_AVX512) || defined(AT_AVX2)

// A masked instruction takes hundreds of cycles, every time, if a lane that is off lies in a page that is
// unmapped or was never touched. So one is used only where all its lanes share a page with a lane that is on.
template <int N, class T>
AT_INLINE bool suits_mask(const T* p, bool any_lane_is_on) {
  constexpr u64 kPage = 4096, kBytes = max(N * sizeof(T), kNarrowestMaskedBytes);
  return __builtin_expect(any_lane_is_on && u64(p) % kPage <= kPage - kBytes, true);
}

#endif

// Copies fewer than N elements in pieces of fixed sizes: a call to memcpy would spill every live vector.
template <int N, class T>
AT_INLINE void copy_fewer(T* to, const T* from, i64 count) {
  if constexpr (N > 1) {
    const i64 piece = count & N / 2;
    if (piece) __builtin_memcpy(to, from, N / 2 * sizeof(T));
    copy_fewer<N / 2>(to + piece, from + piece, count);
  }
}

// The first `count` lanes, which are fewer than all, in halves, quarters and so on.
template <int N, class T>
AT_INLINE vec<T, N> read_pieces(const T* p, i64 count) {
  if constexpr (N == 1)
    return vec<T, N>{};
  else if (count & N / 2)
    return join(read<N / 2>(p), read_pieces<N / 2>(p + N / 2, count));
  else
    return join(read_pieces<N / 2>(p, count), vec<T, N / 2>{});
}

template <class T, int N>
AT_INLINE void write_pieces(T* p, vec<T, N> v, i64 count) {
  if constexpr (N > 1) {
    const i64 piece = count & N / 2;
    if (piece) write(p, low(v));
    write_pieces(p + piece, piece ? high(v) : low(v), count);
  }
}

// A masked store takes AMD's cores with AVX2 about 18 cycles.
#if defined(__tune_znver1__) || defined(__tune_znver2__) || defined(__tune_znver3__)
constexpr bool kMaskedStoresAreSlow = true;
#else
constexpr bool kMaskedStoresAreSlow = false;
#endif

template <int N, class T>
AT_INLINE vec<T, N> read(const T* p, i64 count) {
  if constexpr (N == 1) {
    return count ? read<N>(p) : vec<T, N>{};
  } else {
    if (__builtin_expect(count == N, true)) return read<N>(p);
#if defined(AT_AVX512)
    if (suits_mask<N>(p, count > 0)) return read_bits<N>(p, first_bits(count));
#else
    if (__builtin_constant_p(count)) return read_pieces<N>(p, count);
#ifdef AT_AVX2
    if constexpr (sizeof(T) >= 4) {
      if (suits_mask<N>(p, count > 0)) return read_words(p, first_lanes<N>(count));
    }
#endif
#endif
    T lanes[N] = {};
    copy_fewer<N>(lanes, p, count);
    return read<N>(lanes);
  }
}

template <class T, int N>
AT_INLINE void write(T* p, vec<T, N> v, i64 count) {
  if constexpr (N == 1) {
    if (count) write(p, v);
  } else {
    if (__builtin_expect(count == N, true)) return write(p, v);
#if defined(AT_AVX512)
    if (suits_mask<N>(p, count > 0)) return write_bits(p, v, first_bits(count));
#elif defined(AT_AVX2)
    if constexpr (sizeof(T) >= 4 && !kMaskedStoresAreSlow) {
      if (!__builtin_constant_p(count) && suits_mask<N>(p, count > 0))
        return write_words(p, v, first_lanes<N>(count));
    }
#endif
    write_pieces(p, v, count);
  }
}

template <class T, class I, int N>
AT_INLINE vec<T, N> read_each(const T* p, vec<I, N> offsets, mask<N> m) {
  T lanes[N];
  AT_KEEP_LOOP
  for (int lane = 0; lane < N; ++lane) lanes[lane] = m[lane] ? p[offsets[lane]] : T(0);
  return read<N>(lanes);
}

template <class T, int N>
AT_INLINE vec<T, N> read_if(const T* p, mask<N> m) {
  if constexpr (N == 1) {
    return read<N>(p, m[0] & 1);
  } else {
    if (!any(~m)) return read<N>(p);
    if (!any(m)) return vec<T, N>{};
#if defined(AT_AVX512)
    if (suits_mask<N>(p, true)) return read_bits<N>(p, mask_bits(m));
#elif defined(AT_AVX2)
    if constexpr (sizeof(T) >= 4) {
      if (suits_mask<N>(p, true)) return read_words(p, m);
    }
#endif
    return read_each(p, iota<i32, N>(0, 1), m);
  }
}

template <class T, class I, int N>
AT_INLINE vec<T, N> read_gathered(const T* p, vec<I, N> offsets, mask<N> m) {
#if defined(AT_AVX512) || defined(AT_AVX2)
  constexpr int kLanes = sizeof(I) == 8 ? kRegisterLanes<I> : kRegisterLanes<T>;
  if constexpr (sizeof(T) >= 4 && N > kLanes) {
    return join(read_gathered(p, low(offsets), low(m)), read_gathered(p, high(offsets), high(m)));
  } else if constexpr (sizeof(T) >= 4 && N == kLanes) {
    using V = vec<T, N>;
    using Floats = Selectable<f32, N>;
    using Doubles = Selectable<f64, N>;
    using Longs = Selectable<long long, N>;
#if defined(AT_AVX512)
    const u64 on = mask_bits(m);
    if constexpr (N == 16)
      return (V)__builtin_ia32_gathersiv16sf(Floats{}, p, offsets, on, 4);
    else if constexpr (sizeof(T) == 4)
      return (V)__builtin_ia32_gatherdiv16sf(Floats{}, p, (Longs)offsets, on, 4);
    else
      return (V)__builtin_ia32_gatherdiv8df(Doubles{}, p, (Longs)convert<i64>(offsets), on, 8);
#else
    if constexpr (N == 8) {
      return (V)__builtin_ia32_gatherd_ps256(Floats{}, (const f32*)p, offsets, (Floats)m, 4);
    } else if constexpr (sizeof(T) == 4) {
      return (V)__builtin_ia32_gatherq_ps256(Floats{}, (const f32*)p, (Longs)offsets, (Floats)m, 4);
    } else {
      const auto on = (Doubles)convert<i64>(m);
      return (V)__builtin_ia32_gatherq_pd256(Doubles{}, (const f64*)p, (Longs)convert<i64>(offsets), on, 8);
    }
#endif
  }
#endif
  return read_each(p, offsets, m);
}

template <class T, int... I>
AT_INLINE vec<T, sizeof...(I)> read_strided(const T* p, i64 stride, Indices<I...>) {
  return vec<T, sizeof...(I)>{p[I * stride]...};
}

template <class T, int N, int... I>
AT_INLINE void write_strided(T* p, i64 stride, vec<T, N> v, Indices<I...>) {
  ((p[I * stride] = v[I]), ...);
}

template <class T, int N>
AT_INLINE void write_streaming(T* p, vec<T, N> v) {
  if constexpr (N * sizeof(T) > AT_REGISTER_BYTES) {
    write_streaming(p, low(v));
    write_streaming(p + N / 2, high(v));
  } else if constexpr (N * sizeof(T) >= 16) {
#ifdef __SSE2__
    // LLVM drops the builtin's hint when it merges or retypes stores.
    using Register = vec<f32, N * sizeof(T) / 4>;
#ifdef __AVX__
    asm("vmovntps %1, %0" : "=m"(*(Register*)p) : "v"((Register)v));
#else
    asm("movntps %1, %0" : "=m"(*(Register*)p) : "x"((Register)v));
#endif
#else
    __builtin_nontemporal_store(v, (vec<T, N>*)p);
#endif
  } else {
    write(p, v);
  }
}

}  // namespace detail

template <int N, class S>
AT_INLINE vec<compute<S>, N> load(const S* p) {
  return detail::widen<S>(detail::read<N>((const detail::Raw<S>*)p));
}

template <int N, class S>
AT_INLINE vec<compute<S>, N> load(const S* p, i64 count) {
  return detail::widen<S>(detail::read<N>((const detail::Raw<S>*)p, count));
}

template <int N, class S>
AT_INLINE vec<compute<S>, N> load_if(const S* p, mask<N> m) {
  return detail::widen<S>(detail::read_if((const detail::Raw<S>*)p, m));
}

template <class S, int N>
AT_INLINE void store(S* p, vec<compute<S>, N> v) {
  detail::write((detail::Raw<S>*)p, detail::narrow<S>(v));
}

template <class S, int N>
AT_INLINE void store(S* p, vec<compute<S>, N> v, i64 count) {
  detail::write((detail::Raw<S>*)p, detail::narrow<S>(v), count);
}

// A store that bypasses the caches. `p` is aligned to the bytes stored, or to a register if that is less.
// Call stream_fence() before another thread reads.
template <class S, int N>
AT_INLINE void stream(S* p, vec<compute<S>, N> v) {
  detail::write_streaming((detail::Raw<S>*)p, detail::narrow<S>(v));
}

AT_INLINE void stream_fence() {
#ifdef __SSE2__
  asm volatile("sfence" ::: "memory");
#endif
}

// Scalar loads match or beat a gather instruction on most CPUs, and need no vector of offsets.
template <int N, class S>
AT_INLINE vec<compute<S>, N> load_strided(const S* p, i64 stride, i64 count) {
  const auto* raw = (const detail::Raw<S>*)p;
  if (__builtin_expect(count == N, true)) {
    return detail::widen<S>(detail::read_strided(raw, stride, detail::IndicesBelow<N>{}));
  }
  detail::Raw<S> lanes[N] = {};
  AT_KEEP_LOOP
  for (i64 lane = 0; lane < count; ++lane) lanes[lane] = raw[lane * stride];
  return load<N>((const S*)lanes);
}

template <class S, int N>
AT_INLINE void store_strided(S* p, i64 stride, vec<compute<S>, N> v, i64 count) {
  auto* raw = (detail::Raw<S>*)p;
  const auto narrowed = detail::narrow<S>(v);
  if (__builtin_expect(count == N, true)) {
    return detail::write_strided(raw, stride, narrowed, detail::IndicesBelow<N>{});
  }
  detail::Raw<S> lanes[N];
  detail::write(lanes, narrowed);
  AT_KEEP_LOOP
  for (i64 lane = 0; lane < count; ++lane) raw[lane * stride] = lanes[lane];
}

template <int N, class S, class I>
AT_INLINE vec<compute<S>, N> gather(const S* p, vec<I, N> offsets, mask<N> m) {
  return detail::widen<S>(detail::read_gathered((const detail::Raw<S>*)p, offsets, m));
}

// Of lanes with one offset, the last wins.
template <class S, class I, int N>
AT_INLINE void scatter(S* p, vec<I, N> offsets, vec<compute<S>, N> v, mask<N> m) {
  const auto narrowed = detail::narrow<S>(v);
  AT_KEEP_LOOP
  for (int lane = 0; lane < N; ++lane) {
    if (m[lane]) ((detail::Raw<S>*)p)[offsets[lane]] = narrowed[lane];
  }
}

AT_INLINE void prefetch(const void* p) { __builtin_prefetch(p, 0, 3); }
AT_INLINE void prefetch_l2(const void* p) { __builtin_prefetch(p, 0, 2); }
AT_INLINE void prefetch_write(const void* p) { __builtin_prefetch(p, 1, 3); }

}  // namespace at
