// Batched matrix products over functions that the generator writes. See docs/design/products.md.
//
//   a(batch, row, k, count)                  loads a vector of A, with its prologue; or, if the layout has
//   a(batch, row)                            `a_in_place`, gives the address of a row; or, with `a_run`,
//   a(batch, row, k)                         that of an element
//   b(batch, column, k, count)               loads a vector of B, with its prologue
//   b_address(batch, column, k)              where most of B's bytes come from, or null
//   c_address(batch, row, column)            where the result goes, or null
//   finish(batch, row, column, count, sums)  the epilogue, once for each vector of C, along its columns
//
// Addresses are also asked for past the edges, and only prefetched there. `count` is never 0. T is the type
// of the sums, and S that of a packed element of B.
#pragma once

#include "autotune/cpu/product_share.h"
#include "autotune/cpu/product_tile.h"

namespace at {
namespace detail {

// One batch's operand, with elements as they are packed.
template <ProductLayout L, bool AlongDepth, class Operand>
AT_INLINE auto operand_of_batch(Operand operand, i64 batch, i64 depth) {
  const auto plain = [=](i64 side, i64 k, i64 count) AT_LAMBDA { return operand(batch, side, k, count); };
  if constexpr (L.pairs)
    return paired<L.lanes, AlongDepth>(plain, depth);
  else
    return plain;
}

// Not inlined, so that the epilogue is compiled once for tiles of every height.
template <ProductLayout L, class T, class Finish>
__attribute__((noinline)) void finish_rows(const Finish& shared, i64 batch, i64 row, i64 rows, i64 column,
                                           i64 columns, const T* sums) {
  constexpr int N = L.lanes * L.finish_vectors;
  constexpr i64 kWidth = L.column_unit();
  const Finish finish = shared;  // a copy, which no store can change
  AT_KEEP_LOOP
  for (const i64 end = row + rows; row < end; ++row, sums += kWidth) {
    if ((L.whole_panels && kWidth == L.tile_columns()) || columns == kWidth) {
      for (int c = 0; c < kWidth; c += N) finish(batch, row, column + c, N, read<N>(sums + c));
    } else {
      AT_KEEP_LOOP
      for (int c = 0; c < columns; c += N)
        finish(batch, row, column + c, min(N, columns - c), read<N>(sums + c));
    }
  }
}

template <ProductLayout L, class T, class S, class A, class B, class BAddress, class CAddress, class Finish>
struct ProductTask {
  static constexpr int N = L.lanes;
  static constexpr i64 kWidth = L.tile_columns();

  ProductSizes sizes;
  const ProductPlan& plan;
  char* scratch;
  const S* prepared;
  A a;
  B b;
  BAddress b_address;
  CAddress c_address;
  const Finish& finish;

  // The block in hand.
  i64 batch = 0;
  i64 first_row = 0;
  i64 rows = 0;

  AT_INLINE i64 depth() const { return L.packed_depth(sizes.depth); }
  AT_INLINE i64 row_stride() const { return L.packed_row_bytes(sizes.depth) / sizeof(T); }

  // `next` is the block that probably follows.
  AT_INLINE void run_block(const Block& block, const Block& next) {
    const bool has_rows = block.batch == batch && block.rows.begin == first_row && rows > 0;
    batch = block.batch;
    first_row = block.rows.begin;
    rows = block.rows.size();
    if constexpr (!L.a_in_place) {
      if (!has_rows) {
        pack_rows<L>(operand_of_batch<L, L.a_along_depth>(a, batch, sizes.depth), first_row, rows, depth(),
                     (T*)scratch, row_stride());
      }
    }
    if constexpr (L.form == ProductForm::Dots)
      run_dots(block.columns);
    else
      run_depth(block.columns, next);
  }

  AT_INLINE static void prefetch_past(const void* p) {
    if constexpr (L.prefetch_bytes > 0) prefetch((const char*)p + L.prefetch_bytes);
  }

  AT_INLINE const T* in_place(i64 row, i64 k) const {
    if constexpr (L.a_run > 0)
      return (const T*)a(batch, row, k);
    else
      return (const T*)a(batch, row) + k;
  }

  template <int Rows>
  AT_INLINE void find_rows(i64 row, i64 k, const T* (&found)[Rows]) const {
    AT_UNROLL
    for (int r = 0; r < Rows; ++r) {
      if constexpr (L.a_in_place)
        found[r] = in_place(first_row + row + r, k);
      else
        found[r] = (const T*)scratch + (row + r) * row_stride() + k;
    }
  }

  AT_INLINE void run_depth(Span columns, const Block& next) const {
    const auto range_at = [&](Span of, i64 k) AT_LAMBDA -> PanelRange {
      return {of.begin, of.size(), k, min(plan.block_depth, depth() - k)};
    };
    i64 k = 0;
    AT_KEEP_LOOP
    do {
      const PanelRange range = range_at(columns, k);
      k += range.depth;
      if constexpr (L.form == ProductForm::Direct) {
        run_direct(range);
      } else {
        const bool deeper = k < depth();
        run_panels(range, look_ahead(deeper ? batch : next.batch,
                                     range_at(deeper ? columns : next.columns, deeper ? k : 0), range));
      }
    } while (k < depth());
  }

  AT_INLINE i64 prepared_stride() const { return round_up(depth(), N) * kWidth; }

  AT_INLINE const S* prepared_at(i64 of_batch, PanelRange range) const {
    const i64 panel = of_batch * ceil_div(sizes.columns, kWidth) + range.column / kWidth;
    return prepared + panel * prepared_stride() + range.k * kWidth;
  }

  // Spreads the fetching of `next` over the work on `current`.
  AT_INLINE Lookahead look_ahead(i64 next_batch, PanelRange next, PanelRange current) const {
    // One tile of rows reads prepared panels once and in order, which the hardware follows best alone.
    if (next_batch == sizes.batches || (prepared && rows <= L.tile_rows)) return {};
    Lookahead ahead;
    if constexpr (L.code_block > 0) {
      ahead = b.bytes_of(next_batch, next);
    } else if (prepared) {
      constexpr i64 kBytes = sizeof(S);
      ahead = {(const char*)prepared_at(next_batch, next), next.depth * kWidth * kBytes,
               prepared_stride() * kBytes, ceil_div(next.columns, kWidth)};
    } else {
      constexpr i64 kPerElement = L.pairs ? 2 : 1;
      const i64 k = next.k * kPerElement, steps = next.depth * kPerElement;
      const auto* corner = (const char*)b_address(next_batch, next.column, k);
      const i64 across = (const char*)b_address(next_batch, next.column + 1, k) - corner;
      const i64 down = (const char*)b_address(next_batch, next.column, k + 1) - corner;
      const i64 step = L.b_along_depth ? down : across;
      if (step <= 0 || step > 16) return {};
      if constexpr (L.b_along_depth)
        ahead = {corner, steps * down, across, next.columns};
      else
        ahead = {corner, next.columns * across, down, steps};
    }
    const i64 turns =
        ceil_div(rows, L.tile_rows) * ceil_div(current.columns, kWidth) * (current.depth / kChunk);
    ahead.lines_per_turn = ceil_div(ahead.runs * ceil_div(ahead.run_bytes, 64), max(1, turns));
    constexpr i64 kMostMemoryBoundRows = 32;
    if (L.code_block == 0 && prepared && rows <= kMostMemoryBoundRows) ahead.interleave();
    return ahead;
  }

  // Each tile of A's rows stays in L1 while it crosses the block's panels. `Heights` gives those of the
  // tiles.
  template <ProductLayout Heights, class Element>
  AT_INLINE void cross_panels(const Element* panels, i64 stride, PanelRange range, Lookahead& ahead) const {
    for_row_tiles<Heights>(rows, [&](auto height, i64 row) AT_LAMBDA {
      const Element* panel = panels;
      AT_KEEP_LOOP
      for (i64 c = 0; c < range.columns; c += kWidth, panel += stride) {
        run_tile<height.value>(row, c, range, ahead, [&](i64 k, int v) AT_LAMBDA {
          const Element* p = panel + k * kWidth + v * N;
          if (v * N * sizeof(Element) % 64 == 0) prefetch_past(p);
          return load<N>(p);
        });
      }
    });
  }

  __attribute__((noinline)) static void widen(const S* from, T* to, i64 count) {
    for (i64 i = 0; i < count; i += N) store(to + i, load<N>(from + i));
  }

  AT_INLINE void run_panels(PanelRange range, Lookahead ahead) const {
    const i64 own_stride = plan.block_depth * kWidth;
    if constexpr (L.widens_panels) {
      constexpr ProductLayout kLow{.tile_rows = min(L.tile_rows, 2)};
      if (prepared && rows <= 4)
        return cross_panels<kLow>(prepared_at(batch, range), prepared_stride(), range, ahead);
      T* const wide = (T*)(scratch + plan.b_offset);
      if (!prepared)
        pack_panels<L>(operand_of_batch<L, L.b_along_depth>(b, batch, sizes.depth), range, wide, own_stride);
      AT_KEEP_LOOP
      for (i64 panel = 0; prepared && panel * kWidth < range.columns; ++panel)
        widen(prepared_at(batch, range) + panel * prepared_stride(), wide + panel * own_stride,
              range.depth * kWidth);
      cross_panels<L>(wide, own_stride, range, ahead);
    } else {
      const S* panels = prepared ? prepared_at(batch, range) : (const S*)(scratch + plan.b_offset);
      const i64 stride = prepared ? prepared_stride() : own_stride;
      if constexpr (L.code_block > 0) {
        b.decode(batch, range, (S*)panels, stride);
      } else if (!prepared) {
        pack_panels<L>(operand_of_batch<L, L.b_along_depth>(b, batch, sizes.depth), range, (S*)panels,
                       stride);
      }
      cross_panels<L>(panels, stride, range, ahead);
    }
  }

  // Each strip of B stays in L1 while the rows, which are few, pass it.
  AT_INLINE void run_direct(PanelRange range) const {
    Lookahead none;
    const auto strip = [&](i64 c, i64 columns) AT_LAMBDA {
      const auto load_b = [&](i64 k, int v) AT_LAMBDA {
        // A vector past the edge repeats the first, and is never finished.
        const i64 offset = v * N < columns ? v * N : 0;
        if (v * N * sizeof(S) % 64 == 0)
          prefetch_past(b_address(batch, range.column + c + offset, range.k + k));
        return b(batch, range.column + c + offset, range.k + k, min(N, columns - offset));
      };
      for_row_tiles<L>(
          rows, [&](auto height, i64 row) AT_LAMBDA { run_tile<height.value>(row, c, range, none, load_b); });
    };
    i64 c = 0;
    AT_KEEP_LOOP
    for (; c + kWidth <= range.columns; c += kWidth) strip(c, kWidth);
    if (!L.whole_panels && c < range.columns) strip(c, sizes.columns % kWidth);
  }

  // Every row has its runs at the same distances from its start.
  template <int Rows, class LoadB>
  AT_INLINE void multiply_runs(const T* const (&starts)[Rows], LoadB load_b, PanelRange range,
                               Lookahead& ahead, vec<T, N>* tile) const {
    AT_KEEP_LOOP
    for (i64 done = 0; done < range.depth;) {
      const u64 k = range.k + done;
      const i64 count = L.has_short_runs() ? L.a_run : min(L.a_run - k % L.a_run, range.depth - done);
      const i64 offset = in_place(0, k) - in_place(0, 0);
      const T* runs[Rows];
      AT_UNROLL
      for (int r = 0; r < Rows; ++r) runs[r] = starts[r] + offset;
      multiply_tile<L>(
          runs, [&](i64 step, int v) AT_LAMBDA { return load_b(done + step, v); }, count, ahead, tile);
      done += count;
    }
  }

  template <int Rows, class LoadB>
  AT_INLINE void run_tile(i64 row, i64 c, PanelRange range, Lookahead& ahead, LoadB load_b) const {
    const T* a_rows[Rows];
    find_rows(row, L.a_run > 0 ? 0 : range.k, a_rows);
    const bool last = range.k + range.depth == depth();
    if constexpr (L.prefetch_rows) prefetch_rows<Rows>(row, c, range, last);
    constexpr int kCount = Rows * L.tile_vectors;
    vec<T, N> tile[kCount] = {};
    if constexpr (L.a_run > 0)
      multiply_runs(a_rows, load_b, range, ahead, tile);
    else
      multiply_tile<L>(a_rows, load_b, range.depth, ahead, tile);

    // Adding the earlier sums last, rather than starting from them, hides their latency and rounds less.
    T* partial = (T*)(scratch + plan.sums_offset) + row * plan.block_columns + c * Rows;
    if (range.k > 0) {
      AT_UNROLL
      for (int i = 0; i < kCount; ++i) tile[i] += read<N>(partial + i * N);
    }
    const i64 column = range.column + c;
    if constexpr (L.finish_in_registers && Rows == L.tile_rows) {
      if (last && (L.whole_panels || column + kWidth <= sizes.columns)) {
        const Finish own = finish;
        AT_UNROLL
        for (int i = 0; i < kCount; ++i) {
          own(batch, first_row + row + i / L.tile_vectors, column + i % L.tile_vectors * N, N, tile[i]);
        }
        return;
      }
    }
    alignas(64) T whole[kCount * N];
    T* sums = last ? whole : partial;
    AT_UNROLL
    for (int i = 0; i < kCount; ++i) write(sums + i * N, tile[i]);
    if (last) finish_tile(row, Rows, column, whole);
  }

  // A shallow tile is over before the hardware notices its rows: those of C, and the next ones of A.
  template <int Rows>
  AT_INLINE void prefetch_rows(i64 row, i64 c, PanelRange range, bool last) const {
    constexpr i64 kLine = 64 / sizeof(T);
    // The very shallowest are over before a line arrives, so they fetch for a tile further along.
    const i64 column = range.column + c + (depth() <= 32 && sizes.columns >= 8 * kWidth ? 3 * kWidth : 0);
    AT_KEEP_LOOP
    for (i64 r = first_row + row; r < first_row + row + Rows; ++r) {
      if (last) {
        for (i64 v = 0; v < kWidth; v += kLine) prefetch_write(c_address(batch, r, column + v));
      }
      if constexpr (L.a_in_place) {
        if (c > 0) continue;
        for (i64 line = 0; line < 4; ++line) prefetch(in_place(r + Rows, range.k) + line * kLine);
      }
    }
  }

  AT_INLINE void finish_tile(i64 row, i64 height, i64 column, const T* sums) const {
    finish_rows<L>(finish, batch, first_row + row, height, column, min(kWidth, sizes.columns - column), sums);
  }

  AT_INLINE void run_dots(Span columns) const {
    constexpr int kSums = AT_REGISTER_BYTES == 64 ? 24 : 12;
    AT_KEEP_LOOP
    for (i64 column = columns.begin; column < columns.end; column += N) {
      const i64 count = L.whole_panels ? N : min(N, columns.end - column);
      for_row_tiles<L>(rows, [&](auto height, i64 row) AT_LAMBDA {
        constexpr int kRows = height.value;
        constexpr int kColumns = min(N, kRows * 8 <= kSums ? 8 : kRows * 4 <= kSums ? 4 : 2);
        const T* a_rows[kRows];
        find_rows(row, 0, a_rows);
        alignas(64) T sums[kRows * N] = {};
        AT_KEEP_LOOP
        for (i64 first = 0; first < count; first += kColumns) {
          const auto load_b = [&](int c, i64 k, i64 lanes) AT_LAMBDA {
            const i64 at = column + (L.whole_panels ? first + c : min(first + c, count - 1));
            prefetch_past(b_address(batch, at, k));
            return b(batch, at, k, lanes);
          };
          dot_tile<L, kColumns>(a_rows, load_b, depth(), sums + first);
        }
        finish_tile(row, kRows, column, sums);
      });
    }
  }
};

}  // namespace detail

// Runs one of plan.tasks tasks, after begin_product(). `prepared` is what prepare_product() wrote, or null.
template <ProductLayout L, class T, class S, class A, class B, class BAddress, class CAddress, class Finish>
AT_INLINE void run_product(const ProductSizes& sizes, const ProductPlan& plan, i64 task, void* workspace,
                           const void* prepared, A a, B b, BAddress b_address, CAddress c_address,
                           Finish finish) {
  detail::ProductTask<L, T, S, A, B, BAddress, CAddress, Finish> state{
      sizes,     plan,  (char*)workspace + task * plan.task_bytes, (const S*)prepared, a, b, b_address,
      c_address, finish};
  detail::for_blocks<L>(sizes, plan, task, (char*)workspace,
                        [&](const detail::Block& block, const detail::Block& next)
                            AT_LAMBDA { state.run_block(block, next); });
}

// Packs one of `tasks` shares of B. The result depends on the layout and B's sizes, but not on the blocks.
template <ProductLayout L, class S, class B>
AT_INLINE void prepare_product(const ProductSizes& sizes, i64 task, i64 tasks, void* prepared, B b) {
  constexpr i64 kWidth = L.tile_columns();
  const i64 depth = L.packed_depth(sizes.depth);
  const i64 stride = round_up(depth, L.lanes) * kWidth;
  const i64 panels = ceil_div(sizes.columns, kWidth);
  const detail::Span share = detail::part_of(sizes.batches * panels, 1, task, tasks);
  AT_KEEP_LOOP
  for (i64 panel = share.begin; panel < share.end; ++panel) {
    const i64 column = panel % panels * kWidth;
    detail::pack_panels<L>(detail::operand_of_batch<L, L.b_along_depth>(b, panel / panels, sizes.depth),
                           {column, min(kWidth, sizes.columns - column), 0, depth},
                           (S*)prepared + panel * stride, stride);
  }
}

}  // namespace at
