// Copies a product's operands into the order in which the register tile reads them.
//
// An operand is a function (side, depth, count) that loads a vector: `side` is a row of A or a column of B,
// and the vector runs along one of the two. Its lanes past `count` may hold anything.
#pragma once

#include "autotune/cpu/product_plan.h"
#include "autotune/cpu/rearrange.h"

namespace at::detail {

// A lane past the depth would be added to the sum, so it must be 0.
AT_POINTWISE first_only(vec<T, N> v, i64 count) { return where(first_lanes<N>(count), v, vec<T, N>{}); }

// Views an operand whose values are all bf16 as one of half the depth, whose elements are pairs.
template <int N, bool AlongDepth, class Operand>
AT_INLINE auto paired(Operand operand, i64 depth) {
  return [=](i64 side, i64 pair, i64 count) AT_LAMBDA -> vec<f32, N> {
    const i64 k = 2 * pair;
    if constexpr (AlongDepth) {
      const auto upper_halves = [](vec<f32, N> a, vec<f32, N> b) AT_LAMBDA {
        return (vec<f32, N>)pick<1, 2>((vec<u16, 2 * N>)a, (vec<u16, 2 * N>)b, IndicesBelow<2 * N>{});
      };
      if (k + 2 * N <= depth) return upper_halves(operand(side, k, N), operand(side, k + N, N));
      const i64 first = min(depth - k, N), second = depth - k - first;
      return upper_halves(first_only(operand(side, k, first), first),
                          second ? first_only(operand(side, k + N, second), second) : vec<f32, N>{});
    } else {
      const vec<f32, N> odd = k + 1 < depth ? operand(side, k + 1, count) : vec<f32, N>{};
      return (vec<f32, N>)((vec<u32, N>)operand(side, k, count) >> 16 | (vec<u32, N>)odd);
    }
  };
}

// Writes the N x N tile whose line i is line(i, count), for i < lines, transposed. The lines go through
// memory so that `line`, which may be a long prologue, is compiled only twice.
template <int N, class S, class Line>
AT_INLINE void pack_transposed(Line line, i64 lines, i64 count, S* to, i64 stride) {
  vec<compute<S>, N> staged[N];
  if (lines == N && count == N) {
    for (int i = 0; i < N; ++i) staged[i] = line(i, N);
  } else {
    AT_KEEP_LOOP
    for (int i = 0; i < N; ++i) staged[i] = i < lines ? line(i, count) : vec<compute<S>, N>{};
  }
  transpose(staged);
  AT_UNROLL
  for (int i = 0; i < N; ++i) store(to + i * stride, staged[i]);
}

// Packs `rows` rows of A from `first` on, each whole and `stride` after the last.
template <ProductLayout L, class T, class Operand>
__attribute__((noinline)) void pack_rows(Operand a, i64 first, i64 rows, i64 depth, T* to, i64 stride) {
  constexpr int N = L.lanes;
  if constexpr (L.a_along_depth) {
    AT_KEEP_LOOP
    for (i64 r = 0; r < rows; ++r, to += stride) {
      i64 k = 0;
      AT_KEEP_LOOP
      for (; k + N <= depth; k += N) store(to + k, a(first + r, k, N));
      if (k < depth) store(to + k, a(first + r, k, depth - k));
    }
  } else {
    AT_KEEP_LOOP
    for (i64 k = 0; k < depth; k += N) {
      AT_KEEP_LOOP
      for (i64 r = 0; r < rows; r += N) {
        pack_transposed<N>([&](int i, i64 count) AT_LAMBDA { return a(first + r, k + i, count); },
                           min(N, depth - k), min(N, rows - r), to + r * stride + k, stride);
      }
    }
  }
}

// A rectangle of B.
struct PanelRange {
  i64 column;
  i64 columns;
  i64 k;
  i64 depth;
};

// Packs panels, each [depth][tile_columns] and `stride` after the last. B is read in its own order.
template <ProductLayout L, class S, class Operand>
__attribute__((noinline)) void pack_panels(Operand b, PanelRange range, S* to, i64 stride) {
  constexpr int N = L.lanes;
  constexpr i64 kWidth = L.tile_columns();
  if constexpr (L.b_along_depth) {
    AT_KEEP_LOOP
    for (i64 c = 0; c < round_up(range.columns, kWidth); c += N) {
      S* strip = to + c / kWidth * stride + c % kWidth;
      AT_KEEP_LOOP
      for (i64 k = 0; k < range.depth; k += N) {
        pack_transposed<N>([&](int i, i64 count)
                               AT_LAMBDA { return b(range.column + c + i, range.k + k, count); },
                           min(N, range.columns - c), min(N, range.depth - k), strip + k * kWidth, kWidth);
      }
    }
  } else {
    AT_KEEP_LOOP
    for (i64 k = 0; k < range.depth; ++k) {
      S* line = to + k * kWidth;
      i64 c = 0;
      AT_KEEP_LOOP
      for (; c + kWidth <= range.columns; c += kWidth, line += stride) {
        for (int v = 0; v < kWidth; v += N) store(line + v, b(range.column + c + v, range.k + k, N));
      }
      if (L.whole_panels || c == range.columns) continue;
      AT_KEEP_LOOP
      for (int v = 0; v < kWidth; v += N) {
        const i64 count = min(N, range.columns - c - v);
        store(line + v, count > 0 ? b(range.column + c + v, range.k + k, count) : vec<compute<S>, N>{});
      }
    }
  }
}

}  // namespace at::detail
