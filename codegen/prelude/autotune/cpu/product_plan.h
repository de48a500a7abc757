// How a batch of products C = A B is cut into tasks and blocks, and the memory that takes. Plain C++, for the
// host's tiling function as well as the kernel.
#pragma once

#include "autotune/scalar.h"

namespace at {

enum class ProductForm {
  Panels,  // B is copied into panels, one register tile wide: block by block, or once by `prepare`
  Direct,  // the register tile reads B where it lies, in vectors along the columns
  Dots,    // B is read where it lies, in vectors along the depth, and lanes are summed at the end
};

// What is fixed when the kernel is compiled.
struct ProductLayout {
  ProductForm form = ProductForm::Panels;
  int lanes = 1;
  int tile_rows = 1;
  int tile_vectors = 1;
  int edge_rows = -1;          // rows % tile_rows, or -1 if that is not known
  bool whole_panels = false;   // the columns are a multiple of the tile's width
  int element_bytes = 4;       // of an accumulator's lane, and of a packed element of A
  int panel_bytes = 4;         // of a packed element of B
  bool pairs = false;          // a packed element holds two bf16, neighbours in depth, for a dot instruction
  bool a_in_place = false;     // A's rows are already what packing would make
  bool a_along_depth = true;   // A's vectors run along the depth, else along the rows
  bool b_along_depth = false;  // B's vectors run along the depth, else along the columns
  int prefetch_bytes = 0;      // how far ahead of each load of B the tile prefetches; 0 for not at all
  bool prefetch_rows = false;  // each tile prefetches its part of C and the start of the next rows of A

  constexpr i64 tile_columns() const { return i64(lanes) * tile_vectors; }
  constexpr i64 packed_depth(i64 depth) const { return pairs ? ceil_div(depth, 2) : depth; }
};

struct ProductSizes {
  i64 batches = 1;
  i64 rows = 1;
  i64 columns = 1;
  i64 depth = 1;
};

// Upper bounds: a plan evens the blocks out and rounds them to whole tiles.
struct ProductBlocks {
  i64 rows = 1;
  i64 columns = 1;
  i64 depth = 1;
};

struct ProductPlan {
  ProductSizes sizes;
  i64 depth = 0;        // in packed elements, as is block.depth
  ProductBlocks block;  // a block of B stays in L2 while a block of A's rows passes it
  // Each batch is cut into row_parts x column_parts pieces, and each task takes a run of pieces.
  i64 row_parts = 1;
  i64 column_parts = 1;
  i64 tasks = 1;
  i64 a_stride = 0;  // between packed rows
  // A task's scratch memory holds packed rows of A, then a block of B, then partial sums.
  i64 b_offset = 0;
  i64 sums_offset = 0;
  i64 task_bytes = 0;
  i64 prepared_bytes = 0;

  constexpr i64 pieces() const { return sizes.batches * row_parts * column_parts; }
  constexpr i64 workspace_bytes() const { return tasks * task_bytes; }
};

namespace detail {

// The size, a multiple of `unit`, that cuts `total` into the fewest even blocks of about `limit` at most.
constexpr i64 even_block(i64 total, i64 limit, i64 unit) {
  const i64 units = max(1, ceil_div(total, unit));
  return ceil_div(units, ceil_div(units, max(1, ceil_div(limit, unit)))) * unit;
}

// Picks the cut that leaves the busiest task least to do. Pieces side by side each read all of A's rows, and
// pieces above one another each read all of B's columns; reading costs about as much as this many products.
constexpr void share_out(ProductPlan& plan, const ProductLayout& layout, i64 threads) {
  const i64 row_tiles = max(1, ceil_div(plan.sizes.rows, layout.tile_rows));
  const i64 panels = max(1, ceil_div(plan.sizes.columns, layout.tile_columns()));
  const f64 a_cost = layout.a_in_place ? 2 : 8;
  const f64 b_cost = 8;
  f64 least = -1;
  for (i64 across = 1; across <= min(threads, panels); ++across) {
    const i64 choices[] = {1, ceil_div(threads, across * max(1, plan.sizes.batches)), threads / across};
    for (const i64 choice : choices) {
      const i64 down = min(choice, row_tiles);
      const auto rows = f64(ceil_div(row_tiles, down) * layout.tile_rows);
      const auto columns = f64(ceil_div(panels, across) * layout.tile_columns());
      const auto pieces = f64(ceil_div(plan.sizes.batches * down * across, threads));
      const f64 cost = pieces * (rows * columns + rows * a_cost + columns * b_cost);
      if (least >= 0 && cost >= least) continue;
      least = cost;
      plan.row_parts = down;
      plan.column_parts = across;
    }
  }
  plan.tasks = clamp(plan.pieces(), 1, threads);
}

}  // namespace detail

constexpr ProductPlan plan_product(const ProductLayout& layout, const ProductSizes& sizes,
                                   const ProductBlocks& limits, i64 threads) {
  constexpr i64 kLine = 64;
  constexpr i64 kMostPackedRowBytes = 8 << 20;
  const i64 width = layout.tile_columns();
  ProductPlan plan;
  plan.sizes = sizes;
  plan.depth = layout.packed_depth(sizes.depth);
  detail::share_out(plan, layout, threads);

  // An odd number of lines spreads a tile's rows over the cache's sets.
  const i64 row_bytes = (ceil_div(plan.depth * layout.element_bytes, kLine) | 1) * kLine;
  plan.a_stride = row_bytes / layout.element_bytes;
  const i64 most_rows = layout.a_in_place ? limits.rows : min(limits.rows, kMostPackedRowBytes / row_bytes);
  plan.block.rows = detail::even_block(ceil_div(sizes.rows, plan.row_parts), most_rows, layout.tile_rows);
  plan.block.columns = detail::even_block(ceil_div(sizes.columns, plan.column_parts), limits.columns, width);
  plan.block.depth =
      detail::even_block(plan.depth, limits.depth, layout.form == ProductForm::Panels ? layout.lanes : 1);

  const i64 a_rows = layout.a_along_depth ? plan.block.rows : round_up(plan.block.rows, layout.lanes);
  const i64 b_elements = layout.form == ProductForm::Panels ? plan.block.depth * plan.block.columns : 0;
  const bool has_partial_sums = layout.form != ProductForm::Dots && plan.block.depth < plan.depth;
  const i64 sums = has_partial_sums ? plan.block.rows * plan.block.columns : 0;
  plan.b_offset = layout.a_in_place ? 0 : a_rows * row_bytes;
  plan.sums_offset = plan.b_offset + round_up(b_elements * layout.panel_bytes, kLine);
  plan.task_bytes = plan.sums_offset + round_up(sums * layout.element_bytes, kLine);
  plan.prepared_bytes = round_up(sizes.batches * round_up(sizes.columns, width) *
                                     round_up(plan.depth, layout.lanes) * layout.panel_bytes,
                                 kLine);
  return plan;
}

}  // namespace at
