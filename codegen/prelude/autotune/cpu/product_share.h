// Shares a product's blocks out between tasks. Which task takes a block changes no bit of the result.
#pragma once

#include "autotune/cpu/lanes.h"
#include "autotune/cpu/product_plan.h"

namespace at {
namespace detail {

struct Span {
  i64 begin;
  i64 end;

  AT_INLINE i64 size() const { return end - begin; }
};

// The part-th of `parts` even runs of whole units.
AT_INLINE Span part_of(i64 total, i64 unit, u64 part, u64 parts) {
  const u64 units = ceil_div(total, unit);
  return {i64(units * part / parts) * unit, min(total, i64(units * (part + 1) / parts) * unit)};
}

// A rectangle of C.
struct Block {
  i64 batch;
  Span rows;
  Span columns;
};

template <ProductLayout L>
AT_INLINE Block block_at(const ProductSizes& sizes, const ProductPlan& plan, u64 number) {
  if (plan.blocks_in_batch == 1) return {i64(number), {0, sizes.rows}, {0, sizes.columns}};
  const auto take_digit = [&](u64 base) AT_LAMBDA {
    const u64 digit = number % base;
    number /= base;
    return digit;
  };
  u64 column = take_digit(plan.column_blocks);
  u64 row = take_digit(plan.row_blocks);
  column += take_digit(plan.column_parts) * plan.column_blocks;
  row += take_digit(plan.row_parts) * plan.row_blocks;
  return {i64(number), part_of(sizes.rows, L.tile_rows, row, plan.row_parts * plan.row_blocks),
          part_of(sizes.columns, L.column_unit(), column, plan.column_parts * plan.column_blocks)};
}

AT_INLINE i64* claimed_blocks(const ProductPlan& plan, char* workspace, i64 task) {
  return (i64*)(workspace + task * plan.task_bytes + plan.claimed_offset);
}

// Calls work(block, next) on the task's own run of blocks, which it finds in its cache from call to call, and
// then on what its neighbours have not begun: cores that are shared do not run at one speed.
template <ProductLayout L, class Work>
AT_INLINE void for_blocks(const ProductSizes& sizes, const ProductPlan& plan, i64 task, char* workspace,
                          Work work) {
  constexpr i64 kMostRuns = 4;
  const i64 runs = plan.claim ? min(kMostRuns, plan.tasks) : 1;
  AT_KEEP_LOOP
  for (i64 helped = 0; helped < runs; ++helped) {
    const i64 owner = task + helped - (task + helped < plan.tasks ? 0 : plan.tasks);
    const Span run = part_of(sizes.batches * plan.blocks_in_batch, 1, owner, plan.tasks);
    Span claim = plan.claim ? Span{0, 0} : run;
    AT_KEEP_LOOP
    for (;; ++claim.begin) {
      if (claim.size() == 0 && plan.claim) {
        claim.begin = run.begin + __atomic_fetch_add(claimed_blocks(plan, workspace, owner), plan.claim,
                                                     __ATOMIC_RELAXED);
        claim.end = min(claim.begin + plan.claim, run.end);
      }
      if (claim.size() <= 0) break;
      const Block block = block_at<L>(sizes, plan, claim.begin);
      if (block.rows.size() > 0 && block.columns.size() > 0)
        work(block, block_at<L>(sizes, plan, claim.begin + 1));
    }
  }
}

}  // namespace detail

// Call this before starting the tasks.
AT_INLINE void begin_product(const ProductPlan& plan, void* workspace) {
  AT_KEEP_LOOP
  for (i64 task = 0; plan.claim && task < plan.tasks; ++task)
    *detail::claimed_blocks(plan, (char*)workspace, task) = 0;
}

}  // namespace at
