// Loads and stores. `Aligned` promises that the address is a multiple of that many elements, which then move
// in one instruction. Lanes from `count` on are not touched, and load as 0.
#pragma once

#include "autotune/cuda/pointwise.h"

namespace at {

template <class T>
AT_INLINE T widen(T value) {
  return value;
}
AT_INLINE i32 widen(boolean value) { return -i32(value.bits != 0); }

// The type that a stored type is computed in.
template <class S>
using compute = decltype(widen(S()));

template <class T>
AT_INLINE void narrow(T& to, T value) {
  to = value;
}
AT_INLINE void narrow(f16& to, f32 value) { to = to_f16(value); }
AT_INLINE void narrow(bf16& to, f32 value) { to = to_bf16(value); }
AT_INLINE void narrow(boolean& to, i32 value) { to.bits = value != 0; }

// Made of whole words, so that narrow elements too move in one instruction.
template <int Bytes>
struct alignas(Bytes) Chunk {
  u32 words[Bytes / 4];
};
template <>
struct Chunk<2> {
  u16 word;
};
template <>
struct Chunk<1> {
  u8 word;
};

template <int N, class S>
AT_INLINE vec<compute<S>, N> load_strided(const S* from, i64 stride, int count = N) {
  AT_LANES(compute<S>, l < count ? widen(from[l * stride]) : compute<S>(0));
}

template <class S, int N>
AT_INLINE void store_strided(S* to, i64 stride, vec<compute<S>, N> v, int count = N) {
  AT_EACH_LANE if (l < count) narrow(to[l * stride], v.lane[l]);
}

// From the aligned chunks that hold the elements. It reads no chunk that holds none, and so cannot fault.
template <int N, class S>
AT_INLINE vec<S, N> read_shifted(const S* from) {
  constexpr int kWords = N * sizeof(S) / 4;
  const u32 phase = u64(from) % 16;
  u32 words[kWords + 4] = {};
  AT_UNROLL for (int first = 0; first <= kWords; first += 4) {
    if (first == kWords && phase == 0) break;
    const auto chunk = read_aligned<Chunk<16>>(reinterpret_cast<const char*>(from) - phase + 4 * first);
    AT_UNROLL for (int i = 0; i < 4; ++i) words[first + i] = chunk.words[i];
  }
  AT_UNROLL for (int i = 0; i < kWords + 2; ++i) words[i] = phase & 8 ? words[i + 2] : words[i];
  AT_UNROLL for (int i = 0; i < kWords + 1; ++i) words[i] = phase & 4 ? words[i + 1] : words[i];
  vec<u32, kWords> own;
  AT_UNROLL for (int i = 0; i < kWords; ++i) {
    own.lane[i] = sizeof(S) >= 4 ? words[i] : u32((u64(words[i + 1]) << 32 | words[i]) >> phase % 4 * 8);
  }
  return bit_cast<vec<S, N>>(own);
}

constexpr int kShifted = 0;  // in place of an alignment

template <int N, int Aligned = 1, class S>
AT_INLINE vec<compute<S>, N> load(const S* from, int count = N) {
  if constexpr (Aligned == kShifted) {
    if (count == N) {
      const vec<S, N> stored = read_shifted<N>(from);
      AT_LANES(compute<S>, widen(stored.lane[l]));
    }
  }
  if constexpr (Aligned > 1) {
    if (count == N) {
      vec<S, Aligned> parts[N / Aligned];
      AT_UNROLL for (int part = 0; part < N / Aligned; ++part) {
        parts[part] =
            bit_cast<vec<S, Aligned>>(read_aligned<Chunk<Aligned * sizeof(S)>>(from + part * Aligned));
      }
      AT_LANES(compute<S>, widen(parts[l / Aligned].lane[l % Aligned]));
    }
  }
  return load_strided<N>(from, 1, count);
}

enum class Space { Global, Shared };

template <int Aligned = 1, Space Where = Space::Global, class S, int N>
AT_INLINE void store(S* to, vec<compute<S>, N> v, int count = N) {
  if constexpr (Aligned > 1) {
    if (count == N) {
      vec<S, Aligned> parts[N / Aligned];
      AT_EACH_LANE narrow(parts[l / Aligned].lane[l % Aligned], v.lane[l]);
      AT_UNROLL for (int part = 0; part < N / Aligned; ++part) {
        const auto chunk = bit_cast<Chunk<Aligned * sizeof(S)>>(parts[part]);
        if constexpr (Where == Space::Shared)
          write_shared(to + part * Aligned, chunk);
        else
          write_global(to + part * Aligned, chunk);
      }
      return;
    }
  }
  store_strided(to, 1, v, count);
}

template <int N, int Aligned = 1, class S>
AT_INLINE vec<compute<S>, N> load_if(mask<1> wanted, const S* from, int count = N) {
  return wanted.lane[0] ? load<N, Aligned>(from, count) : splat<N>(compute<S>(0));
}

template <class S, class I, int N>
AT_INLINE vec<compute<S>, N> gather(const S* base, vec<I, N> index, mask<N> wanted) {
  AT_LANES(compute<S>, wanted.lane[l] ? widen(base[index.lane[l]]) : compute<S>(0));
}

template <class S, class I, int N>
AT_INLINE void scatter(S* base, vec<I, N> index, vec<compute<S>, N> v, int count = N) {
  AT_EACH_LANE if (l < count) narrow(base[index.lane[l]], v.lane[l]);
}

}  // namespace at
