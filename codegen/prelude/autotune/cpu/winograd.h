// A 3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), which takes 16 multiplications for four results, and
// not 36. Its functions are those of product.h, where a row is a result's place and the depth is 9 x
// channels.
//
// Each result reads only its own window, and every factor is 1 or a half, so its error keeps to the
// bound of a direct sum. Larger squares have neither property. The transforms would turn an infinity into a
// NaN, so a result that is not finite is computed again directly.
#pragma once

#include "autotune/cpu/product.h"

namespace at {
namespace detail {

template <ProductLayout L, class A, class B, class Finish>
struct WinogradTask {
  static constexpr int N = L.lanes;
  static constexpr i64 kWidth = L.tile_columns();
  using Vector = vec<f32, N>;

  WinogradSizes sizes;
  const ProductPlan& plan;
  char* scratch;
  const f32* prepared;
  A a;
  B b;
  const Finish& finish;

  // The block whose inputs are transformed.
  i64 batch = 0;
  Span squares{0, 0};

  // Where a square's first result is.
  struct Corner {
    i64 y, x, row;
  };

  AT_INLINE Corner corner_of(u64 square) const {
    const u64 across = ceil_div(sizes.width, 2), down = ceil_div(sizes.height, 2);
    const i64 y = square / across % down * 2, x = square % across * 2;
    return {y, x, (i64(square / across / down) * sizes.height + y) * sizes.width + x};
  }

  // Transformed inputs are [square][point][channel], and sums [point][square][column].
  AT_INLINE i64 point_stride() const { return L.packed_row_bytes(sizes.depth) / sizeof(f32); }
  AT_INLINE f32* inputs(i64 square) const {
    return (f32*)scratch + square * kWinogradPoints * point_stride();
  }
  AT_INLINE i64 sums_stride() const { return (plan.block_rows | 1) * kWidth; }
  AT_INLINE f32* sums() const { return (f32*)(scratch + plan.sums_offset); }

  AT_INLINE const f32* panel_at(i64 of_batch, i64 column) const {
    const i64 panel = of_batch * ceil_div(sizes.columns, kWidth) + column / kWidth;
    return prepared + panel * kWinogradPoints * sizes.depth * kWidth;
  }

  AT_INLINE void run_block(const Block& block) {
    if (block.batch != batch || block.rows.begin != squares.begin || squares.size() == 0) {
      batch = block.batch;
      squares = block.rows;
      AT_KEEP_LOOP
      for (i64 square = 0; square < squares.size(); ++square) transform_input(square);
    }
    AT_KEEP_LOOP
    for (i64 column = block.columns.begin; column < block.columns.end; column += kWidth) {
      multiply(panel_at(batch, column));
      finish_squares(column);
    }
  }

  AT_INLINE void transform_input(i64 square) const {
    const Corner corner = corner_of(squares.begin + square);
    const auto address = [&](i64 row, i64 k) AT_LAMBDA { return (const f32*)a(batch, row, k); };
    const f32* origin = address(corner.row, 0);
    const i64 right = address(0, sizes.depth) - address(0, 0),
              down = address(0, 3 * sizes.depth) - address(0, 0);
    // Past an odd edge the last line is read again. Only results that are dropped depend on it.
    const i64 lines[4] = {0, down, 2 * down, (corner.y + 1 < sizes.height ? 3 : 2) * down};
    const i64 places[4] = {0, right, 2 * right, (corner.x + 1 < sizes.width ? 3 : 2) * right};
    f32* const to = inputs(square);
    const auto channels = [&](i64 c, i64 count) AT_LAMBDA {
      const auto line = [&](int y, Vector(&across)[4]) AT_LAMBDA {
        Vector d[4];
        AT_UNROLL
        for (int x = 0; x < 4; ++x) d[x] = read<N>(origin + lines[y] + places[x] + c, count);
        across[0] = d[0] - d[2], across[1] = d[1] + d[2], across[2] = d[2] - d[1], across[3] = d[1] - d[3];
      };
      const auto put = [&](int y, const Vector(&first)[4], f32 sign, const Vector(&second)[4]) AT_LAMBDA {
        AT_UNROLL
        for (int x = 0; x < 4; ++x)
          write(to + (4 * y + x) * point_stride() + c,
                sign > 0 ? first[x] + second[x] : first[x] - second[x]);
      };
      Vector d1[4], d2[4], edge[4];
      line(1, d1), line(2, d2), line(0, edge);
      put(0, edge, -1, d2), put(1, d1, 1, d2), put(2, d2, -1, d1);
      line(3, edge);
      put(3, d1, -1, edge);
    };
    i64 c = 0;
    AT_KEEP_LOOP
    for (; c + N <= sizes.depth; c += N) channels(c, N);
    if (c < sizes.depth) channels(c, sizes.depth - c);
  }

  // One point's weights stay in L1 while the squares pass, and meanwhile the next point's are fetched.
  __attribute__((noinline)) void multiply(const f32* panel) const {
    const i64 depth = sizes.depth, count = squares.size();
    const i64 share = ceil_div(kWidth * sizeof(f32), ceil_div(count, L.tile_rows));
    Lookahead none;
    AT_KEEP_LOOP
    for (i64 point = 0; point < kWinogradPoints; ++point, panel += depth * kWidth) {
      const char* next = (const char*)(panel + depth * kWidth);
      for_row_tiles<L>(count, [&](auto height, i64 square) AT_LAMBDA {
        constexpr int kRows = height.value;
        const f32* rows[kRows];
        AT_UNROLL
        for (int r = 0; r < kRows; ++r) rows[r] = inputs(square + r) + point * point_stride();
        Vector tile[kRows * L.tile_vectors] = {};
        const auto load_b = [&](i64 k, int v) AT_LAMBDA {
          if (v == 0) prefetch(next + k * share);
          return read<N>(panel + k * kWidth + v * N);
        };
        multiply_tile<L>(rows, load_b, depth, none, tile);
        next += depth * share;
        f32* const to = sums() + point * sums_stride() + square * kWidth;
        AT_UNROLL
        for (int i = 0; i < kRows * L.tile_vectors; ++i) write(to + i * N, tile[i]);
      });
    }
  }

  __attribute__((noinline, cold)) Vector direct_sum(i64 row, i64 column, i64 count) const {
    Vector sum{};
    AT_KEEP_LOOP
    for (i64 k = 0; k < 9 * sizes.depth; ++k)
      sum = fma(splat<N>(*(const f32*)a(batch, row, k)), b(batch, column, k, count), sum);
    return sum;
  }

  __attribute__((noinline)) void finish_squares(i64 first_column) const {
    const Finish own = finish;  // a copy, which no store can change
    const i64 columns = L.whole_panels ? kWidth : min(kWidth, sizes.columns - first_column);
    const i64 stride = sums_stride(), of_batch = batch;
    const Span block = squares;
    const f32* from = sums();
    AT_KEEP_LOOP
    for (i64 square = block.begin; square < block.end; ++square, from += kWidth) {
      const Corner corner = corner_of(square);
      AT_KEEP_LOOP
      for (i64 c = 0; c < columns; c += N) {
        Vector left[4], right[4];
        AT_UNROLL
        for (int y = 0; y < 4; ++y) {
          const auto m = [&](int x) AT_LAMBDA { return read<N>(from + (4 * y + x) * stride + c); };
          left[y] = m(0) + m(1) + m(2), right[y] = m(1) - m(2) - m(3);
        }
        const Vector results[4] = {left[0] + left[1] + left[2], right[0] + right[1] + right[2],
                                   left[1] - left[2] - left[3], right[1] - right[2] - right[3]};
        const Vector total = (results[0] + results[1]) + (results[2] + results[3]);
        const bool is_finite = !any(is_nan(total - total));
        const i64 column = first_column + c, count = L.whole_panels ? N : min(N, columns - c);
        const auto finish_place = [&](int place, auto value) AT_LAMBDA {
          if (corner.y + place / 2 >= sizes.height || corner.x + place % 2 >= sizes.width) return;
          const i64 row = corner.row + place / 2 * sizes.width + place % 2;
          own(of_batch, row, column, count, value(row));
        };
        if (__builtin_expect(is_finite, true)) {
          AT_UNROLL
          for (int place = 0; place < 4; ++place)
            finish_place(place, [&](i64) AT_LAMBDA { return results[place]; });
        } else {
          AT_KEEP_LOOP
          for (int place = 0; place < 4; ++place)
            finish_place(place, [&](i64 row) AT_LAMBDA { return direct_sum(row, column, count); });
        }
      }
    }
  }
};

}  // namespace detail

// As run_product(), but `prepared` is what prepare_winograd() wrote.
template <ProductLayout L, class T, class S, class A, class B, class BAddress, class CAddress, class Finish>
AT_INLINE void run_winograd(const WinogradSizes& sizes, const ProductPlan& plan, i64 task, void* workspace,
                            const void* prepared, A a, B b, BAddress, CAddress, Finish finish) {
  detail::WinogradTask<L, A, B, Finish> state{
      sizes, plan, (char*)workspace + task * plan.task_bytes, (const S*)prepared, a, b, finish};
  detail::for_blocks<L>(sizes, plan, task, (char*)workspace,
                        [&](const detail::Block& block, const detail::Block&)
                            AT_LAMBDA { state.run_block(block); });
}

// Writes one of `tasks` shares of the transformed weights: panels of [point][channel][column].
template <ProductLayout L, class S, class B>
AT_INLINE void prepare_winograd(const WinogradSizes& sizes, i64 task, i64 tasks, void* prepared, B b) {
  constexpr int N = L.lanes;
  constexpr i64 kWidth = L.tile_columns();
  using Vector = vec<f32, N>;
  const auto spread = [](const Vector(&g)[3], int at) AT_LAMBDA {
    return at == 0 ? g[0] : at == 3 ? g[2] : (at == 1 ? g[0] + g[2] + g[1] : g[0] + g[2] - g[1]) * 0.5f;
  };
  const i64 panels = ceil_div(sizes.columns, kWidth);
  const detail::Span share = detail::part_of(sizes.batches * panels * L.tile_vectors, 1, task, tasks);
  AT_KEEP_LOOP
  for (i64 strip = share.begin; strip < share.end; ++strip) {
    const i64 panel = strip / L.tile_vectors, offset = strip % L.tile_vectors * N;
    const i64 column = panel % panels * kWidth + offset, count = min(N, sizes.columns - column);
    S* const to = (S*)prepared + panel * kWinogradPoints * sizes.depth * kWidth + offset;
    AT_KEEP_LOOP
    for (i64 c = 0; c < sizes.depth; ++c) {
      Vector g[3][3] = {};
      AT_KEEP_LOOP
      for (int tap = 0; tap < 9 && count > 0; ++tap)
        g[tap / 3][tap % 3] =
            detail::first_only(b(panel / panels, column, tap * sizes.depth + c, count), count);
      AT_UNROLL
      for (int point = 0; point < kWinogradPoints; ++point) {
        const int x = point % 4;
        detail::write(to + (point * sizes.depth + c) * kWidth,
                      spread({spread(g[0], x), spread(g[1], x), spread(g[2], x)}, point / 4));
      }
    }
  }
}

}  // namespace at
