// How a batch of products C = A B is cut into tasks and blocks, and the memory that takes. Plain C++, for the
// host's tiling function as well as the kernel.
#pragma once

#include "autotune/scalar.h"

namespace at {

enum class ProductForm {
  Panels,    // B is copied into panels, one register tile wide: block by block, or once by `prepare`
  Direct,    // the register tile reads B where it lies, in vectors along the columns
  Dots,      // B is read where it lies, in vectors along the depth, and lanes are summed at the end
  Winograd,  // a 3 x 3 convolution as 16 products of transformed operands; see winograd.h
  Bytes,     // u8 read in place, by panels of i8; see byte_product.h
  CodeDots,  // i8 by 4-bit codes, both with a scale for each block; see code_dots.h
};

// How products of bytes are summed. byte_dots.h has the instructions.
enum class ByteDot { Widened, Bounded, Dotted };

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
  bool finish_in_registers = false;  // the epilogue is compiled for each vector of a full tile
  i64 a_run = 0;                     // if not 0, a row of A lies in place in runs of this length
  int finish_vectors = 1;            // that the epilogue takes at once, so that its chains of latency overlap
  bool widens_panels = false;  // a block of 16-bit panels is copied to wide ones, unless its rows are few
  ByteDot byte_dot = ByteDot::Widened;
  // If not 0, panels are decoded from blocks of this many codes, each of which takes these bytes for a
  // column.
  i64 code_block = 0;
  i64 code_block_bytes = 0;

  // Bytes go four to a word, and each run of them is filled up to an even number of words.
  constexpr i64 run_words(i64 depth) const { return ceil_div(a_run > 0 ? a_run : depth, 8) * 2; }
  constexpr i64 runs(i64 depth) const { return a_run > 0 ? depth / a_run : 1; }
  constexpr i64 words(i64 depth) const { return runs(depth) * run_words(depth); }
  // Past this many corrections, a panel is quicker widened.
  constexpr i64 most_corrections(i64 depth) const {
    return byte_dot == ByteDot::Bounded ? words(depth) * 2 / 5 : 0;
  }
  constexpr i64 correction_bytes() const { return 4 * (tile_columns() + 1); }

  // A panel that comes from memory is read at several depths side by side, since one stream leaves a core a
  // fifth of its bandwidth short. A far prefetch is the other way to keep memory busy.
  constexpr bool interleaves_depth() const {
#ifdef AT_SAME_BITS
    return false;
#else
    return form == ProductForm::Panels && prefetch_bytes > 0 && prefetch_bytes <= 1024;
#endif
  }
  // Such a run is written out, and no block of the depth ends within one.
  constexpr bool has_short_runs() const { return a_run > 0 && a_run <= 32 && form == ProductForm::Panels; }
  constexpr i64 block_element_bytes() const { return widens_panels ? element_bytes : panel_bytes; }
  constexpr i64 tile_columns() const { return i64(lanes) * tile_vectors; }
  constexpr i64 column_unit() const { return lanes * max(tile_vectors, finish_vectors); }
  constexpr i64 packed_depth(i64 depth) const { return pairs ? ceil_div(depth, 2) : depth; }
  // Between packed rows of A. An odd number of cache lines spreads a tile's rows over the cache's sets.
  constexpr i64 packed_row_bytes(i64 depth) const {
    return (ceil_div(packed_depth(depth) * element_bytes, 64) | 1) * 64;
  }
};

// The rows of B that the Direct form reads side by side. Hardware prefetchers follow this many streams.
constexpr i64 kStreams = 8;

// Up to this many rows, codes are decoded in the registers that multiply them.
constexpr i64 kMostDecodingRows = 4;

struct ProductSizes {
  i64 batches = 1;
  i64 rows = 1;
  i64 columns = 1;
  i64 depth = 1;
};

// A row is a square of 2 x 2 results, and the depth is the channels.
struct WinogradSizes : ProductSizes {
  i64 height = 1;  // of the result
  i64 width = 1;
};

constexpr i64 kWinogradPoints = 16;

constexpr WinogradSizes winograd_sizes(i64 batches, i64 images, i64 height, i64 width, i64 columns,
                                       i64 channels) {
  return {{batches, images * ceil_div(height, 2) * ceil_div(width, 2), columns, channels}, height, width};
}

// Upper bounds for the Panels form: a plan evens the blocks out and rounds them to whole tiles.
struct ProductLimits {
  i64 rows = 1;
  i64 depth = 1;
  i64 b_bytes = 1;
};

struct ProductPlan {
  // A block of B stays in L2 while a block of A's rows passes it. The depth is in packed elements.
  i64 block_rows = 1;
  i64 block_columns = 1;
  i64 block_depth = 1;
  // Each batch is cut into row_parts x column_parts pieces, and each of those into row_blocks x column_blocks
  // blocks. Each task starts on a run of blocks.
  i64 row_parts = 1;
  i64 column_parts = 1;
  i64 row_blocks = 1;
  i64 column_blocks = 1;
  i64 blocks_in_batch = 1;
  i64 tasks = 1;
  // If not 0, tasks claim this many blocks at a time, and one that runs out helps its neighbours.
  i64 claim = 0;
  // A task's scratch memory holds packed rows of A, then a block of B, then partial sums, then a page
  // that counts the blocks claimed and keeps its prefetcher from the next task's lines.
  i64 b_offset = 0;
  i64 sums_offset = 0;
  i64 claimed_offset = 0;
  i64 task_bytes = 0;

  constexpr i64 workspace_bytes() const { return tasks * task_bytes; }
};

constexpr i64 prepared_bytes(const ProductLayout& layout, const ProductSizes& sizes) {
  if (layout.form == ProductForm::Bytes) {
    const i64 panel_bytes = layout.words(sizes.depth) * 4 * layout.tile_columns() + 16 +
                            layout.most_corrections(sizes.depth) * layout.correction_bytes();
    return round_up(sizes.batches * ceil_div(sizes.columns, layout.tile_columns()) * panel_bytes, 64);
  }
  if (layout.code_block > 0) {
    const i64 column_bytes = ceil_div(sizes.depth, layout.code_block) * layout.code_block_bytes;
    return round_up(sizes.batches * round_up(sizes.columns, layout.lanes) * column_bytes, 64);
  }
  const i64 depth = layout.form == ProductForm::Winograd
                        ? kWinogradPoints * sizes.depth
                        : round_up(layout.packed_depth(sizes.depth), layout.lanes);
  return round_up(sizes.batches * round_up(sizes.columns, layout.tile_columns()) * depth * layout.panel_bytes,
                  64);
}

// At most `threads`, and few enough that each has `least` multiply-adds. Reading B counts as a few more rows.
constexpr i64 useful_tasks(const ProductSizes& sizes, i64 least, i64 threads) {
  const f64 shares =
      f64(sizes.batches) * f64(sizes.rows + 2) * f64(sizes.columns) * f64(sizes.depth) / f64(least);
  return max(1, shares < f64(threads) ? i64(shares) : threads);
}

namespace detail {

// The size, a multiple of `unit`, that cuts `total` into the fewest even blocks of about `limit` at most.
constexpr i64 even_block(i64 total, i64 limit, i64 unit) {
  const i64 units = max(1, ceil_div(total, unit));
  return ceil_div(units, ceil_div(units, max(1, ceil_div(limit, unit)))) * unit;
}

// Picks the cut that leaves the busiest task least to do. Pieces side by side each read all of A's rows, and
// pieces above one another each read all of B's columns; reading costs about as much as this many products.
constexpr void share_out(ProductPlan& plan, const ProductLayout& layout, const ProductSizes& sizes,
                         i64 threads) {
  const i64 row_tiles = max(1, ceil_div(sizes.rows, layout.tile_rows));
  const i64 panels = max(1, ceil_div(sizes.columns, layout.tile_columns()));
  const f64 a_cost = layout.a_in_place ? 2 : 8;
  const f64 b_cost = 8;
  f64 least = -1;
  for (i64 across = 1; across <= min(threads, panels); ++across) {
    const i64 choices[] = {1, ceil_div(threads, across * max(1, sizes.batches)), threads / across};
    for (const i64 choice : choices) {
      const i64 down = min(choice, row_tiles);
      const auto rows = f64(ceil_div(row_tiles, down) * layout.tile_rows);
      const auto columns = f64(ceil_div(panels, across) * layout.tile_columns());
      const auto pieces = f64(ceil_div(sizes.batches * down * across, threads));
      const f64 cost = pieces * (rows * columns + rows * a_cost + columns * b_cost);
      if (least >= 0 && cost >= least) continue;
      least = cost;
      plan.row_parts = down;
      plan.column_parts = across;
    }
  }
  plan.tasks = clamp(sizes.batches * plan.row_parts * plan.column_parts, 1, threads);
}

constexpr void choose_blocks(ProductPlan& plan, const ProductLayout& layout, const ProductSizes& sizes,
                             const ProductLimits& limits) {
  constexpr i64 kMostPackedRowBytes = 8 << 20;
  constexpr i64 kL1Bytes = 32 << 10;
  constexpr i64 kMostSumBytes = 128 << 10;
  constexpr i64 kLongestSum = 1024;
  const i64 width = layout.column_unit();
  const i64 depth = layout.packed_depth(sizes.depth);
  const i64 rows_that_fit = layout.form == ProductForm::Winograd ? limits.rows / 4
                            : layout.a_in_place                  ? limits.rows
                                                : kMostPackedRowBytes / layout.packed_row_bytes(sizes.depth);
  plan.block_rows =
      even_block(ceil_div(sizes.rows, plan.row_parts), min(limits.rows, rows_that_fit), layout.tile_rows);

  i64 most_columns = kMostSumBytes / (plan.block_rows * layout.element_bytes);
  if (layout.form == ProductForm::Winograd) {
    plan.block_depth = depth;
    most_columns = 8 * width;
  } else if (layout.form == ProductForm::Bytes || layout.form == ProductForm::CodeDots) {
    plan.block_depth = depth;
    most_columns = plan.tasks > 1 ? 8 * width : sizes.columns;
  } else if (layout.form == ProductForm::Panels) {
    const i64 unit =
        layout.has_short_runs() ? layout.lanes * layout.a_run : max(layout.lanes, layout.code_block);
    plan.block_depth = even_block(depth, limits.depth, unit);
    most_columns = limits.b_bytes / (plan.block_depth * layout.block_element_bytes()) / width * width;
  } else {
    // Walking down a strip of a large, wide B would touch a new page at each step.
    const bool is_compact =
        sizes.columns <= 2 * width || sizes.columns * depth * layout.element_bytes <= 2 * kL1Bytes;
    plan.block_depth = layout.form == ProductForm::Dots ? max(1, depth) : is_compact ? kLongestSum : kStreams;
  }
  plan.block_columns = even_block(ceil_div(sizes.columns, plan.column_parts), most_columns, width);

  plan.row_blocks = max(1, ceil_div(sizes.rows, plan.row_parts * plan.block_rows));
  plan.column_blocks = max(1, ceil_div(sizes.columns, plan.column_parts * plan.block_columns));
  plan.blocks_in_batch = plan.row_parts * plan.column_parts * plan.row_blocks * plan.column_blocks;
}

}  // namespace detail

constexpr ProductPlan plan_product(const ProductLayout& layout, const ProductSizes& sizes,
                                   const ProductLimits& limits, i64 threads) {
  ProductPlan plan;
  detail::share_out(plan, layout, sizes, threads);
  detail::choose_blocks(plan, layout, sizes, limits);

  const i64 a_rows = layout.a_along_depth ? plan.block_rows : round_up(plan.block_rows, layout.lanes);
  const i64 b_elements = layout.form == ProductForm::Panels ? plan.block_depth * plan.block_columns : 0;
  i64 sums = plan.block_depth < layout.packed_depth(sizes.depth) ? plan.block_rows * plan.block_columns : 0;
  plan.b_offset = layout.a_in_place ? 0 : a_rows * layout.packed_row_bytes(sizes.depth);
  if (layout.form == ProductForm::Winograd) {
    plan.b_offset = kWinogradPoints * plan.block_rows * layout.packed_row_bytes(sizes.depth);
    sums = kWinogradPoints * (plan.block_rows + 1) * layout.tile_columns();
  }
  if (layout.form == ProductForm::Bytes && layout.byte_dot != ByteDot::Dotted)
    plan.b_offset = round_up(plan.block_rows * (layout.words(sizes.depth) * 8 + 64), 64);
  if (layout.form == ProductForm::CodeDots)
    plan.b_offset =
        round_up(plan.block_rows * ceil_div(sizes.depth, layout.code_block) * (layout.code_block + 8), 64);
  else if (layout.code_block > 0)
    plan.b_offset = max(plan.b_offset, layout.lanes * 4 * round_up(sizes.depth, layout.code_block));
  plan.sums_offset = plan.b_offset + round_up(b_elements * layout.block_element_bytes(), 64);
  plan.claimed_offset = plan.sums_offset + round_up(sums * layout.element_bytes, 64);
  plan.task_bytes = plan.claimed_offset + 4096;

  constexpr i64 kLeastWorthHelping = 1 << 22;  // multiply-adds in a task
  constexpr i64 kClaimsInTask = 64;
  if (plan.tasks > 1 && useful_tasks(sizes, kLeastWorthHelping, plan.tasks) == plan.tasks) {
    plan.claim = max(1, sizes.batches * plan.blocks_in_batch / (plan.tasks * kClaimsInTask));
  }
  return plan;
}

}  // namespace at
