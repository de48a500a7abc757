// The register tiles, where a product spends its time.
#pragma once

#include "autotune/cpu/product_pack.h"

namespace at::detail {

template <int Value>
struct Constant {
  static constexpr int value = Value;
};

// Calls tile(Constant<height>, row) on tiles that cover `rows` rows: full ones, then lower ones.
template <ProductLayout L, int Height = L.tile_rows, class Tile>
AT_INLINE void for_row_tiles(i64 rows, Tile tile, i64 row = 0) {
  if constexpr (Height == L.tile_rows) {
    AT_KEEP_LOOP
    for (; row + Height <= rows; row += Height) tile(Constant<Height>{}, row);
  } else if (row + Height <= rows) {
    tile(Constant<Height>{}, row);
    row += Height;
  }
  if constexpr (L.edge_rows < 0 && Height > 1) {
    for_row_tiles<L, 1 << (31 - __builtin_clz(Height - 1))>(rows, tile, row);
  } else if constexpr (L.edge_rows > 0 && Height == L.tile_rows) {
    for_row_tiles<L, L.edge_rows>(rows, tile, row);
  }
}

template <bool Pairs, class T, int N>
AT_INLINE vec<T, N> multiply_add(vec<T, N> a, vec<T, N> b, vec<T, N> sum) {
  if constexpr (Pairs) {
    using Halves = Selectable<__bf16, 2 * N>;
    if constexpr (N == 16)
      return __builtin_ia32_dpbf16ps_512(sum, (Halves)a, (Halves)b);
    else
      return __builtin_ia32_dpbf16ps_256(sum, (Halves)a, (Halves)b);
  } else {
    return fma(a, b, sum);
  }
}

// Steps in depth between two turns of the lookahead. Prefetches in larger bursts stall the tile.
constexpr i64 kChunk = 4;

// Draws the next block of B, runs of bytes a stride apart, into the cache while this one is multiplied.
struct Lookahead {
  const char* run = nullptr;
  i64 run_bytes = 0;
  i64 stride = 0;
  i64 runs = 0;
  i64 lines_per_turn = 0;
  i64 offset = 0;
  i64 step = 64;

  // Takes a line of each run in turn, or of each part of a lone run.
  AT_INLINE void interleave() {
    const i64 streams = runs > 1 ? runs : kStreams,
              lines = ceil_div(run_bytes, runs > 1 ? 64 : 64 * kStreams);
    step = runs > 1 ? stride : 64 * lines;
    run_bytes = streams * step, stride = 64, runs = lines;
  }

  AT_INLINE void take_turn() {
    AT_KEEP_LOOP
    for (i64 line = 0; runs > 0 && line < lines_per_turn; ++line) {
      prefetch(run + offset);
      offset += step;
      if (offset < run_bytes) continue;
      offset = 0;
      run += stride;
      --runs;
    }
  }
};

// Adds the sum over k < depth of rows[r][k] * b(k, v) to tile[r][v].
template <ProductLayout L, class T, int Rows, class B>
AT_INLINE void multiply_tile(const T* const (&rows)[Rows], B b, i64 depth, Lookahead& ahead,
                             vec<T, L.lanes>* tile) {
  constexpr int N = L.lanes, kVectors = L.tile_vectors;
  const auto step = [&](i64 k) AT_LAMBDA {
    vec<T, N> across[kVectors];
    AT_UNROLL
    for (int v = 0; v < kVectors; ++v) across[v] = b(k, v);
    AT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const vec<T, N> down = broadcast<N>(read<1>(rows[r] + k));
      AT_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        tile[r * kVectors + v] = multiply_add<L.pairs>(down, across[v], tile[r * kVectors + v]);
      }
    }
  };
  if constexpr (L.has_short_runs()) {
    AT_UNROLL
    for (int k = 0; k < L.a_run; ++k) step(k);
    return;
  }
  i64 k = 0;
  if constexpr (L.form == ProductForm::Direct) {
    // Unrolled, each load instruction walks along one row of B from tile to tile. In a loop it would walk
    // down the rows, and the prefetcher would follow it out of the block.
    AT_KEEP_LOOP
    for (; k + kStreams <= depth; k += kStreams) {
      AT_UNROLL
      for (int i = 0; i < kStreams; ++i) step(k + i);
    }
  } else {
    AT_KEEP_LOOP
    while (ahead.runs > 0 && k + kChunk <= depth) {
      ahead.take_turn();
      AT_KEEP_LOOP
      for (const i64 end = k + kChunk; k != end; ++k) step(k);
    }
    if constexpr (L.interleaves_depth()) {
      const i64 run = (depth - k) / kStreams;
      AT_KEEP_LOOP
      for (const i64 end = k + run; k != end; ++k) {
        AT_UNROLL
        for (int i = 0; i < kStreams; ++i) step(k + i * run);
      }
      k += (kStreams - 1) * run;
    }
    // With 16 registers a step is so short that counting it shows, once another thread shares the core.
    if constexpr (AT_REGISTER_BYTES < 64 && Rows == L.tile_rows && Rows > 1 && !L.interleaves_depth()) {
      constexpr int kSteps = 8;
      AT_KEEP_LOOP
      for (; k + kSteps <= depth; k += kSteps) {
        AT_UNROLL
        for (int i = 0; i < kSteps; ++i) step(k + i);
      }
    }
  }
  AT_KEEP_LOOP
  for (; k < depth; ++k) step(k);
}

// Lane c of the result is the sum of the lanes of v[c].
template <int Count, class T, int N>
AT_INLINE vec<T, Count> sum_each(const vec<T, N>* v) {
  vec<T, N> level[Count];
  AT_UNROLL
  for (int c = 0; c < Count; ++c) level[c] = v[c];
  AT_UNROLL
  for (int left = N / 2, live = Count; left > 0; left /= 2, live = (live + 1) / 2) {
    AT_UNROLL
    for (int c = 0; c < Count; c += 2) {
      if (c >= live) continue;
      const vec<T, N> a = level[c], b = level[c + 1 < live ? c + 1 : c];
      level[c / 2] = pick<0, 2>(a, b, IndicesBelow<N>{}) + pick<1, 2>(a, b, IndicesBelow<N>{});
    }
  }
  return resize<Count>(level[0]);
}

// sums[r * lanes + c] = the sum over k < depth of rows[r][k] * b(c, k), for c < Columns.
template <ProductLayout L, int Columns, class T, int Rows, class B>
AT_INLINE void dot_tile(const T* const (&rows)[Rows], B b, i64 depth, T* sums) {
  constexpr int N = L.lanes;
  // Sums restart at each block, so that their rounding error stays that of a short sum.
  constexpr i64 kBlock = 1024 * N;
  vec<T, Columns> totals[Rows] = {};
  AT_KEEP_LOOP
  for (i64 k = 0; k < depth;) {
    vec<T, N> tile[Rows * Columns] = {};
    const auto step = [&](i64 count) AT_LAMBDA {
      vec<T, N> along[Rows];
      AT_UNROLL
      for (int r = 0; r < Rows; ++r) along[r] = read<N>(rows[r] + k, count);
      AT_UNROLL
      for (int c = 0; c < Columns; ++c) {
        const vec<T, N> column = first_only(b(c, k, count), count);
        AT_UNROLL
        for (int r = 0; r < Rows; ++r) tile[r * Columns + c] = fma(along[r], column, tile[r * Columns + c]);
      }
      k += count;
    };
    const i64 end = min(depth, k + kBlock);
    AT_KEEP_LOOP
    while (k + N <= end) step(N);
    if (depth % N != 0 && k < end) step(depth % N);
    AT_UNROLL
    for (int r = 0; r < Rows; ++r) totals[r] += sum_each<Columns>(tile + r * Columns);
  }
  AT_UNROLL
  for (int r = 0; r < Rows; ++r) write(sums + r * N, totals[r]);
}

}  // namespace at::detail
