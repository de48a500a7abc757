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

// Calls take(row, vector, sums) with the product of `Rows` lines and one panel.
template <AttentionLayout L, int Rows, int Vectors, class Take>
AT_INLINE void multiply_panel(Lines lines, const f32* panel, i64 depth, Take take) {
  const f32* rows[Rows];
  AT_UNROLL
  for (int r = 0; r < Rows; ++r) rows[r] = lines[r];
  vec<f32, L.lanes> tile[Rows * Vectors] = {};
  Lookahead none;
  const auto load_panel = [&](i64 k, int v) AT_LAMBDA { return read<L.lanes>(panel + k * L.tile_width() + v * L.lanes); };
  multiply_tile<as_product(L, Vectors)>(rows, load_panel, depth, none, tile);
  AT_UNROLL
  for (int i = 0; i < Rows * Vectors; ++i) take(i / Vectors, i % Vectors, tile[i]);
}

// scores[row][key] for `count` keys, whose panels start at `panel`.
template <AttentionLayout L, int Rows>
__attribute__((noinline)) void multiply_keys(Lines queries, const f32* panel, i64 depth, i64 count, f32* scores,
                                             i64 pitch) {
  constexpr int N = L.lanes;
  AT_KEEP_LOOP
  for (i64 key = 0; key < count; key += L.tile_width(), panel += round_up(depth, N) * L.tile_width()) {
    multiply_panel<L, Rows, L.tile_vectors>(
        queries, panel, depth, [&](int r, int v, vec<f32, N> dots) AT_LAMBDA { write(scores + r * pitch + key + v * N, dots); });
  }
}

// sums[row] = sums[row] x factors[row] + the weighted sum of `count` values. Panels are `stride` apart.
template <AttentionLayout L, int Rows>
__attribute__((noinline)) void multiply_values(Lines weights, const f32* panel, i64 stride, i64 count, i64 columns,
                                               const f32* factors, f32* sums, i64 pitch) {
  constexpr int N = L.lanes;
  const auto add = [&](int r, int v, vec<f32, N> more) AT_LAMBDA {
    f32* const at = sums + r * pitch + v * N;
    write(at, L.has_softmax ? fma(read<N>(at), splat<N>(factors[r]), more) : read<N>(at) + more);
  };
  constexpr bool kHasNarrowTile = L.last_vectors < L.tile_vectors;
  AT_KEEP_LOOP
  for (; columns > (kHasNarrowTile ? L.tile_width() : 0); columns -= L.tile_width()) {
    multiply_panel<L, Rows, L.tile_vectors>(weights, panel, count, add);
    panel += stride;
    sums += L.tile_width();
  }
  if constexpr (kHasNarrowTile) multiply_panel<L, Rows, L.last_vectors>(weights, panel, count, add);
}

// The dot products of one query and N keys. Keys past `count` repeat the last.
template <int N>
AT_INLINE vec<f32, N> dot_keys(const f32* query, Lines keys, i64 count, i64 depth) {
  vec<f32, N> sums[N] = {};
  AT_KEEP_LOOP
  for (i64 k = 0; k < depth; k += N) {
    const vec<f32, N> along = read<N>(query + k);
    AT_UNROLL
    for (int key = 0; key < N; ++key) sums[key] = fma(along, read<N>(keys[min(key, count - 1)] + k), sums[key]);
  }
  return reduce_rows<Across::sum>(sums, N);
}

// Adds the weighted sum of `count` values to one row's sums, `Vectors` at a time and then fewer.
template <int N, int Vectors = 8>
AT_INLINE void add_values(const f32* weights, Lines values, i64 count, i64 column, i64 columns, f32 factor,
                          f32* sums) {
  AT_KEEP_LOOP
  for (; column + Vectors * N <= columns; column += Vectors * N) {
    vec<f32, N> more[Vectors] = {};
    AT_KEEP_LOOP
    for (i64 key = 0; key < count; ++key) {
      AT_UNROLL
      for (int v = 0; v < Vectors; ++v) more[v] = fma(splat<N>(weights[key]), read<N>(values[key] + column + v * N), more[v]);
    }
    AT_UNROLL
    for (int v = 0; v < Vectors; ++v)
      write(sums + column + v * N, fma(read<N>(sums + column + v * N), splat<N>(factor), more[v]));
  }
  if constexpr (Vectors > 1) add_values<N, Vectors / 2>(weights, values, count, column, columns, factor, sums);
}

}  // namespace at::detail
