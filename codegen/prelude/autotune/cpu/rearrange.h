// Accesses that move whole vectors and put the lanes in order in registers.
#pragma once

#include "autotune/cpu/memory.h"

namespace at {
namespace detail {

// How many of the first `total` elements lie in the Part-th vector of N.
template <int N, int Part>
AT_INLINE i64 count_in_part(i64 total) {
  return clamp(total - Part * N, 0, N);
}

template <int Stride, int Phase, int Part, class T, int N, int... I>
AT_INLINE vec<T, N> take_phase(vec<T, N> so_far, vec<T, N> part, Indices<I...>) {
  return __builtin_shufflevector(so_far, part,
                                 ((I * Stride + Phase) / N == Part ? N + (I * Stride + Phase) % N : I)...);
}

template <int N, int Stride, int Phase, class T, int... Part>
AT_INLINE vec<T, N> read_every(const T* p, i64 count, Indices<Part...>) {
  vec<T, N> v{};
  ((v = take_phase<Stride, Phase, Part>(v, read<N>(p + Part * N, count_in_part<N, Part>(count * Stride)),
                                        IndicesBelow<N>{})),
   ...);
  return v;
}

template <int K, int Source, int Part, class T, int N, int... I>
AT_INLINE vec<T, N> weave_in(vec<T, N> so_far, vec<T, N> source, Indices<I...>) {
  return __builtin_shufflevector(so_far, source,
                                 ((Part * N + I) % K == Source ? N + (Part * N + I) / K : I)...);
}

template <int Part, class T, int N, int K, int... Source>
AT_INLINE vec<T, N> woven_part(const vec<T, N> (&sources)[K], Indices<Source...>) {
  vec<T, N> v{};
  ((v = weave_in<K, Source, Part>(v, sources[Source], IndicesBelow<N>{})), ...);
  return v;
}

template <class T, int N, int K, int... Part>
AT_INLINE void write_woven(T* p, i64 count, const vec<T, N> (&sources)[K], Indices<Part...> parts) {
  (write(p + Part * N, woven_part<Part>(sources, parts), count_in_part<N, Part>(count * K)), ...);
}

// Within each block of L lanes, alternates the lanes of one half of `a` and of `b`.
template <int L, int Half, class T, int N, int... I>
AT_INLINE vec<T, N> zip_in_blocks(vec<T, N> a, vec<T, N> b, Indices<I...>) {
  return __builtin_shufflevector(a, b, (I / L * L + Half * L / 2 + I % L / 2 + I % 2 * N)...);
}

// The even or the odd blocks of L lanes of `a`, then those of `b`.
template <int L, int Odd, class T, int N, int... I>
AT_INLINE vec<T, N> alternate_blocks(vec<T, N> a, vec<T, N> b, Indices<I...>) {
  return __builtin_shufflevector(a, b, ((I / L * 2 + Odd) * L + I % L)...);
}

template <int L, int Span, class T, int N, int... R>
AT_INLINE void transpose_in_blocks(vec<T, N> (&rows)[N], Indices<R...> all) {
  if constexpr (Span < L) {
    const vec<T, N> next[N] = {
        zip_in_blocks<L, R % 2>(rows[R / L * L + R % L / 2], rows[R / L * L + R % L / 2 + L / 2], all)...};
    ((rows[R] = next[R]), ...);
    transpose_in_blocks<L, Span * 2>(rows, all);
  }
}

template <int L, int Span, class T, int N, int... R>
AT_INLINE void transpose_blocks(vec<T, N> (&rows)[N], Indices<R...> all) {
  if constexpr (Span < N) {
    const vec<T, N> next[N] = {alternate_blocks<L, R / (N / 2)>(
        rows[R % (N / 2) / L * 2 * L + R % L], rows[R % (N / 2) / L * 2 * L + R % L + L], all)...};
    ((rows[R] = next[R]), ...);
    transpose_blocks<L, Span * 2>(rows, all);
  }
}

}  // namespace detail

// Transposes within 128-bit blocks and then the blocks, so that every shuffle is one cheap instruction.
template <class T, int N>
AT_INLINE void transpose(vec<T, N> (&rows)[N]) {
  constexpr int kBlock = min(N, 16 / sizeof(T));
  detail::transpose_in_blocks<kBlock, 1>(rows, detail::IndicesBelow<N>{});
  detail::transpose_blocks<kBlock, kBlock>(rows, detail::IndicesBelow<N>{});
}

// Lane l is p[l * Stride + Phase]. Reads all of p[0 .. count * Stride), so that phases share their loads.
template <int N, int Stride, int Phase, class S>
AT_INLINE vec<compute<S>, N> load_every(const S* p, i64 count) {
  const auto* raw = (const detail::Raw<S>*)p;
  if constexpr (N == 1)
    return load<N>(p + Phase, count);
  else
    return detail::widen<S>(detail::read_every<N, Stride, Phase>(raw, count, detail::IndicesBelow<Stride>{}));
}

// Lane l is p[-l].
template <int N, class S>
AT_INLINE vec<compute<S>, N> load_reversed(const S* p, i64 count) {
  const S* lowest = p - (N - 1);
  const auto v = count == N ? load<N>(lowest) : load_if(lowest, ~first_lanes<N>(N - count));
  return detail::pick<N - 1, -1>(v, v, detail::IndicesBelow<N>{});
}

// p[l * K + k] is lane l of the k-th of K vectors.
template <class S, class... V>
AT_INLINE void store_interleaved(S* p, i64 count, V... vectors) {
  const decltype((detail::narrow<S>(vectors), ...)) sources[] = {detail::narrow<S>(vectors)...};
  detail::write_woven((detail::Raw<S>*)p, count, sources, detail::IndicesBelow<sizeof...(V)>{});
}

// to[c * to_stride + r] = from[r * from_stride + c] for r < rows <= N and c < columns <= N. May write all of
// the N x N at `to`.
template <int N, class S>
AT_INLINE void transpose_tile(const S* from, i64 from_stride, i64 rows, i64 columns, compute<S>* to,
                              i64 to_stride) {
  constexpr int kSide = min(16, detail::kRegisterLanes<compute<S>>);
  if constexpr (N > kSide) {
    AT_KEEP_LOOP
    for (i64 r = 0; r < rows; r += kSide) {
      AT_KEEP_LOOP
      for (i64 c = 0; c < columns; c += kSide) {
        transpose_tile<kSide>(from + r * from_stride + c, from_stride, min(kSide, rows - r),
                              min(kSide, columns - c), to + c * to_stride + r, to_stride);
      }
    }
  } else {
    vec<compute<S>, N> tile[N];
    if (__builtin_expect(rows == N && columns == N, true)) {
      AT_UNROLL
      for (int r = 0; r < N; ++r) tile[r] = load<N>(from + r * from_stride);
    } else {
      // An edge is staged through its destination, which takes less code than N masked loads.
      AT_KEEP_LOOP
      for (int r = 0; r < N; ++r)
        store(to + r * to_stride, load<N>(from + r * from_stride, r < rows ? columns : 0));
      AT_UNROLL
      for (int r = 0; r < N; ++r) tile[r] = load<N>(to + r * to_stride);
    }
    transpose(tile);
    AT_UNROLL
    for (int c = 0; c < N; ++c) store(to + c * to_stride, tile[c]);
  }
}

namespace detail {

// Four elements from each of N / 4 places.
template <int N, class S>
AT_INLINE vec<compute<S>, N> load_quads(const S* p, i64 stride) {
  if constexpr (N == 4)
    return load<4>(p);
  else
    return join(load_quads<N / 2>(p, stride), load_quads<N / 2>(p + N / 8 * stride, stride));
}

template <class D, int N>
AT_INLINE void store_quads(D* p, i64 stride, vec<compute<D>, N> v) {
  if constexpr (N == 4) {
    store(p, v);
  } else {
    store_quads(p, stride, low(v));
    store_quads(p + N / 8 * stride, stride, high(v));
  }
}

// Within each block of four lanes.
template <class T, int N>
AT_INLINE void transpose_quads(vec<T, N> (&rows)[4]) {
  for (int round = 0; round < 2; ++round) {
    const vec<T, N> next[4] = {zip_in_blocks<4, 0>(rows[0], rows[2], IndicesBelow<N>{}),
                               zip_in_blocks<4, 1>(rows[0], rows[2], IndicesBelow<N>{}),
                               zip_in_blocks<4, 0>(rows[1], rows[3], IndicesBelow<N>{}),
                               zip_in_blocks<4, 1>(rows[1], rows[3], IndicesBelow<N>{})};
    for (int i = 0; i < 4; ++i) rows[i] = next[i];
  }
}

// Calls step(start) for runs of Step that cover `count`, which is at least that. The last overlaps, so none
// needs a mask.
template <int Step, class Body>
AT_INLINE void in_overlapping_steps(i64 count, Body step) {
  AT_KEEP_LOOP
  for (i64 start = 0; start < count; start += Step) step(min(start, count - Step));
}

}  // namespace detail

// to[c * to_stride + r] = from[r * from_stride + c], for elements that compute in four bytes. It touches no
// others.
template <int N, class S, class D>
AT_INLINE void transpose_block(const S* from, i64 from_stride, i64 rows, i64 columns, D* to, i64 to_stride) {
  using namespace detail;
  constexpr i64 kLine = 64 / sizeof(S);
  if (columns >= 4 && rows >= N && (rows >= 4 * N || columns < N || rows % N == 0)) {
    in_overlapping_steps<N>(rows, [=](i64 r) AT_LAMBDA {
      // The hardware does not follow so many streams: these are the next tile's lines.
      AT_KEEP_LOOP
      for (i64 c = 0; c < columns && from_stride > 2 * columns; c += kLine) {
        for (int i = 0; i < N; ++i) prefetch_l2(from + (r + i) * from_stride + columns + c);
      }
      in_overlapping_steps<4>(columns, [=](i64 c) AT_LAMBDA {
        vec<compute<S>, N> quads[4];
        for (int i = 0; i < 4; ++i)
          quads[i] = load_quads<N>(from + (r + i) * from_stride + c, 4 * from_stride);
        transpose_quads(quads);
        for (int i = 0; i < 4; ++i) store(to + (c + i) * to_stride + r, quads[i]);
      });
    });
  } else if (rows >= 4 && columns >= N) {
    in_overlapping_steps<N>(columns, [=](i64 c) AT_LAMBDA {
      in_overlapping_steps<4>(rows, [=](i64 r) AT_LAMBDA {
        vec<compute<S>, N> quads[4];
        for (int i = 0; i < 4; ++i) quads[i] = load<N>(from + (r + i) * from_stride + c);
        transpose_quads(quads);
        for (int i = 0; i < 4; ++i) store_quads(to + (c + i) * to_stride + r, 4 * to_stride, quads[i]);
      });
    });
  } else {
    AT_KEEP_LOOP
    for (i64 r = 0; r < rows; ++r) {
      AT_KEEP_LOOP
      for (i64 c = 0; c < columns; ++c) store(to + c * to_stride + r, load<1>(from + r * from_stride + c));
    }
  }
}

}  // namespace at
