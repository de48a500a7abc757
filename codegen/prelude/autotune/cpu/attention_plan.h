// How attention is cut into tasks and blocks, and the memory that takes. Plain C++, for the host's tiling
// function as well as the kernel.
#pragma once

#include "autotune/cpu/product_plan.h"

namespace at {

// An operand is lines, one for each row or key, along a depth or along the columns.
struct OperandLayout {
  bool along_line = true;  // its vectors run along a line, else across lines
  bool in_place = false;   // its lines are f32, evenly spaced, and whole vectors where those are loaded
  int source_bytes = 0;    // of an element, if lines are contiguous where they come from
};

// What is fixed when the kernel is compiled.
struct AttentionLayout {
  int lanes = 1;
  int tile_rows = 1;  // at most `lanes`
  int tile_vectors = 1;
  int edge_rows = -1;    // rows % tile_rows, or -1 if that is not known
  int last_vectors = 1;  // in the last tile of columns
  bool whole_tiles_of_keys = false;
  i64 thin_rows = 0;  // up to this many rows, nothing is packed
  bool always_thin = false;
  int dots = 1;
  bool has_softmax = false;
  bool has_values = false;
  OperandLayout queries[2];
  OperandLayout keys[2];
  OperandLayout values;
  bool has_mask = false;
  bool reads_mask = false;  // its bound over a block does not tell all that it hides
  bool mask_follows_rows = false;

  constexpr i64 tile_width() const { return i64(lanes) * tile_vectors; }
  constexpr bool is_thin(i64 rows) const { return always_thin || (thin_rows > 0 && rows <= thin_rows); }
  // Between lines of this length, in floats. An odd number of cache lines spreads them over the cache's sets.
  constexpr i64 pitch(i64 length) const { return (ceil_div(round_up(length, lanes), 16) | 1) * 16; }
};

// With few rows, this many keys or values stay in L1 while the rows pass them.
constexpr i64 kThinLines = 16;

// Up to this many rows, packing a block costs much beside multiplying it.
constexpr i64 kFewRows = 48;

struct AttentionSizes {
  i64 batches = 1;
  i64 rows = 1;
  i64 keys = 1;
  i64 columns = 0;
  i64 depths[2] = {};
};

// A unit of work is a block of rows with one of `key_parts` shares of the blocks of keys.
struct AttentionPlan {
  i64 block_rows = 1;
  i64 block_keys = 1;
  i64 row_blocks = 1;
  i64 key_parts = 1;
  i64 units = 0;
  i64 tasks = 1;
  // In floats, within a task's memory. It starts with the state of a block of rows.
  i64 state_floats = 0;
  i64 queries_at[2] = {};
  i64 keys_at[2] = {};
  i64 values_at = 0;
  i64 scores_at[2] = {};
  i64 task_floats = 0;
  // The workspace has a page of counters, each task's memory, and with several parts each unit's state.
  i64 workspace_bytes = 0;
};

constexpr i64 kAttentionPage = 4096;

namespace detail {

constexpr void share_attention(AttentionPlan& plan, const AttentionLayout& layout,
                               const AttentionSizes& sizes, i64 most_rows, i64 threads) {
  constexpr i64 kLeastProductsInTask = 1 << 16, kUnitsInTask = 4, kFewestSharingRows = 48;
  const i64 width = sizes.columns + sizes.depths[0] + sizes.depths[1];
  const i64 tasks =
      useful_tasks({sizes.batches, sizes.rows, sizes.keys, width}, kLeastProductsInTask, threads);
  const auto is_uneven = [&](i64 units) { return units % tasks != 0 && units < kUnitsInTask * tasks; };
  const bool is_thin = layout.is_thin(sizes.rows);
  while (true) {
    plan.block_rows = is_thin ? max(sizes.rows, 1) : even_block(sizes.rows, most_rows, layout.tile_rows);
    plan.row_blocks = ceil_div(sizes.rows, plan.block_rows);
    plan.units = sizes.batches * plan.row_blocks;
    // A mask makes some blocks far cheaper than others.
    const bool wants_more =
        is_uneven(plan.units) || (layout.has_mask && tasks > 1 && plan.units < 2 * kUnitsInTask * tasks);
    if (is_thin || !wants_more || plan.block_rows < 2 * kFewestSharingRows) break;
    most_rows = plan.block_rows / 2;
  }
  const i64 key_blocks = ceil_div(sizes.keys, plan.block_keys);
  while (is_uneven(plan.units * plan.key_parts) && plan.key_parts < key_blocks) ++plan.key_parts;
  plan.units *= plan.key_parts;
  plan.tasks = clamp(plan.units, 1, tasks);
}

}  // namespace detail

constexpr AttentionPlan plan_attention(const AttentionLayout& layout, const AttentionSizes& sizes,
                                       i64 most_rows, i64 most_keys, i64 threads) {
  AttentionPlan plan;
  const bool is_thin = layout.is_thin(sizes.rows);
  // A last block of a few keys would cost each row as much bookkeeping as a whole one.
  plan.block_keys = detail::even_block(sizes.keys, most_keys + most_keys / 8, layout.tile_width());
  if (sizes.keys % most_keys == 0) plan.block_keys = most_keys;
  detail::share_attention(plan, layout, sizes, most_rows, threads);

  const auto take = [&](i64 floats) {
    plan.task_floats += round_up(floats, 16);
    return plan.task_floats - round_up(floats, 16);
  };
  const i64 rows = round_up(plan.block_rows, layout.lanes) + layout.lanes;
  const i64 lines = is_thin ? kThinLines : plan.block_keys;
  take(rows * (1 + layout.lanes + layout.pitch(round_up(sizes.columns, layout.tile_width()))) + 16);
  plan.state_floats = plan.task_floats;
  for (int dot = 0; dot < layout.dots; ++dot) {
    plan.queries_at[dot] = take(rows * layout.pitch(sizes.depths[dot]));
    plan.keys_at[dot] = take(lines * layout.pitch(sizes.depths[dot]));
    plan.scores_at[dot] = take((is_thin ? rows : layout.tile_rows) * layout.pitch(plan.block_keys));
  }
  plan.values_at = take(lines * layout.pitch(round_up(sizes.columns, layout.tile_width())));
  plan.task_floats = round_up(plan.task_floats, kAttentionPage / 4) + kAttentionPage / 4;
  plan.workspace_bytes = kAttentionPage + 4 * (plan.tasks * plan.task_floats +
                                               (plan.key_parts > 1 ? plan.units * plan.state_floats : 0));
  return plan;
}

}  // namespace at
