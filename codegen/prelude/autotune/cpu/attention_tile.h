// Attention's two products, on memory that is ready for them.
#pragma once

#include "autotune/cpu/attention_plan.h"
#include "autotune/cpu/product_pack.h"
#include "autotune/cpu/product_tile.h"

namespace at::detail {

// Lines of floats.
struct Lines {
  const f32* first;
  i64 pitch;

  AT_INLINE const f32* operator[](i64 line) const { return first + line * pitch; }
};

// For a product that takes `lines` as A or B.
constexpr ProductLayout as_product(const AttentionLayout& layout, int vectors, bool along_depth = true) {
  return {.lanes = layout.lanes,
          .tile_rows = layout.tile_rows,
          .tile_vectors = vectors,
          .edge_rows = layout.edge_rows,
          .a_along_depth = along_depth,
          .b_along_depth = along_depth};
}

// Calls take(row, vector, sums) with the product of `Rows` lines and one panel, whose steps in depth are
// `panel`'s lines.
template <AttentionLayout L, int Rows, int Vectors, class Take>
AT_INLINE void multiply_panel(Lines lines, Lines panel, i64 depth, Lookahead& ahead, Take take) {
  const f32* rows[Rows];
  AT_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = lines[r];
  vec<f32, L.lanes> tile[Rows * Vectors] = {};
  const auto load_panel = [&](i64 k, int v) AT_LAMBDA { return read<L.lanes>(panel[k] + v * L.lanes); };
  multiply_tile<as_product(L, Vectors)>(rows, load_panel, depth, ahead, tile);
  AT_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) take(i / Vectors, i % Vectors, tile[i]);
}

// scores[row][key] for `count` keys, whose panels start at `panel`.
template <AttentionLayout L, int Rows>
static __attribute__((noinline)) void multiply_keys(Lines queries, const f32* panel, i64 depth, i64 count,
                                                    f32* scores, i64 pitch, Lookahead& next) {
  constexpr int N = L.lanes, W = L.tile_width();
  constexpr int kNarrowKeys = L.whole_tiles_of_keys ? 0 : W / 2;
  Lookahead ahead = next;
  const auto keep = [&](int r, int v, vec<f32, N> dots)
                        AT_LAMBDA { write(scores + r * pitch + v * N, dots); };
  AT_KEEP_LOOP
  for (; count > kNarrowKeys; count -= W, scores += W, panel += round_up(depth, N) * W)
    multiply_panel<L, Rows, L.tile_vectors>(queries, {panel, W}, depth, ahead, keep);
  AT_KEEP_LOOP
  for (; kNarrowKeys > 0 && count > 0; count -= N, scores += N, panel += N)
    multiply_panel<L, Rows, 1>(queries, {panel, W}, depth, ahead, keep);
  next = ahead;
}

// sums[row] = sums[row] x factors[row] + the weighted sum of `count` values. Panels are `stride` apart.
template <AttentionLayout L, int Rows>
static __attribute__((noinline)) void multiply_values(Lines weights, Lines panel, i64 stride, i64 count,
                                                      i64 columns, const f32* factors, f32* sums, i64 pitch,
                                                      Lookahead& next) {
  constexpr int N = L.lanes;
  if constexpr (!L.values.in_place) panel.pitch = L.tile_width();
  Lookahead ahead = next;
  const auto add = [&](int r, int v, vec<f32, N> more) AT_LAMBDA {
    f32* const at = sums + r * pitch + v * N;
    write(at, L.has_softmax ? fma(read<N>(at), splat<N>(factors[r]), more) : read<N>(at) + more);
  };
  constexpr bool kHasNarrowTile = L.last_vectors < L.tile_vectors;
  AT_KEEP_LOOP
  for (; columns > (kHasNarrowTile ? L.tile_width() : 0); columns -= L.tile_width()) {
    multiply_panel<L, Rows, L.tile_vectors>(weights, panel, count, ahead, add);
    panel.first += stride;
    sums += L.tile_width();
  }
  if constexpr (kHasNarrowTile) multiply_panel<L, Rows, L.last_vectors>(weights, panel, count, ahead, add);
  next = ahead;
}

// Calls group(Constant<height>, row) on even groups of at most three rows, whose sums fit the registers.
template <class Group>
AT_INLINE void for_thin_groups(i64 rows, Group group) {
  AT_KEEP_LOOP
  for (i64 row = 0; row < rows;) {
    if (rows == 1) {
      group(Constant<1>{}, 0), row = 1;
    } else if (rows % 3 != 0 && rows - row <= 4 && rows - row != 3) {
      group(Constant<2>{}, row), row += 2;
    } else {
      group(Constant<3>{}, row), row += 3;
    }
  }
}

// Each load also fetches what lies `ahead` floats further on, so that memory never idles.
template <int N>
AT_INLINE vec<f32, N> read_and_prefetch(const f32* at, int vector, i64 ahead) {
  if (vector * N % 16 == 0) prefetch(at + ahead);
  return read<N>(at);
}

// scores[row][key] for `count` keys that are read where they lie.
template <int N, int Rows>
AT_INLINE void dot_keys(Lines queries, Lines keys, i64 count, i64 depth, i64 ahead, f32* scores, i64 pitch) {
  constexpr int kKeys = Rows == 1 ? 8 : 4;
  const auto tile = [&](i64 first, i64 valid) AT_LAMBDA {
    vec<f32, N> sums[Rows][kKeys] = {};
    const auto step = [&](i64 k, int vector) AT_LAMBDA {
      AT_UNROLL
      for (int key = 0; key < kKeys; ++key) {
        const vec<f32, N> along = read_and_prefetch<N>(keys[first + min(key, valid - 1)] + k, vector, ahead);
        AT_UNROLL
        for (int r = 0; r < Rows; ++r) sums[r][key] = fma(read<N>(queries[r] + k), along, sums[r][key]);
      }
    };
    AT_KEEP_LOOP
    for (i64 k = 0; k + 2 * N <= depth; k += 2 * N) step(k, 0), step(k + N, 1);
    if (depth % (2 * N) != 0) step(depth - N, 0);
    AT_UNROLL
    for (int r = 0; r < Rows; ++r)
      write(scores + r * pitch + first, reduce_rows<Across::sum>(sums[r], kKeys));
  };
  i64 first = 0;
  AT_KEEP_LOOP
  for (; first + kKeys <= count; first += kKeys) tile(first, kKeys);
  if (first < count) tile(first, count - first);
}

// sums[row] += the weighted sum of `count` values, `Vectors` at a time and then fewer.
template <int N, int Rows, int Vectors = Rows == 1 ? 8 : 4>
AT_INLINE void add_values(Lines weights, Lines values, i64 count, i64 column, i64 columns, i64 ahead,
                          f32* sums, i64 pitch) {
  AT_KEEP_LOOP
  for (; column + Vectors * N <= columns; column += Vectors * N) {
    vec<f32, N> more[Rows * Vectors] = {};
    AT_KEEP_LOOP
    for (i64 key = 0; key < count; ++key) {
      AT_UNROLL
      for (int v = 0; v < Vectors; ++v) {
        const vec<f32, N> along = read_and_prefetch<N>(values[key] + column + v * N, v, ahead);
        AT_UNROLL
        for (int r = 0; r < Rows; ++r)
          more[r * Vectors + v] = fma(splat<N>(weights[r][key]), along, more[r * Vectors + v]);
      }
    }
    AT_UNROLL
    for (int i = 0; i < Rows * Vectors; ++i) {
      f32* const at = sums + i / Vectors * pitch + column + i % Vectors * N;
      write(at, read<N>(at) + more[i]);
    }
  }
  if constexpr (Vectors > 1)
    add_values<N, Rows, Vectors / 2>(weights, values, count, column, columns, ahead, sums, pitch);
}

}  // namespace at::detail
