#include "codegen/cpu/tiles.h"

#include <fmt/core.h>

#include "codegen/emit/spelling.h"
#include "codegen/lower/rewrite.h"
#include "codegen/lower/stage_passes.h"

namespace autotune::codegen::cpu {
namespace {

// With no tiles nothing is divided, but the compiler must not see a division by 0.
Size quotient(const Size& a, const Size& b) { return floor_div(a, max(b, 1)); }

void rewrite_stores(Stage& stage, Rewriter& rewriter) {
  rewriter.rewrite(stage.inner_stores);
  rewriter.rewrite(stage.row_stores);
}

}  // namespace

Tiles::Tiles(TileSpace space, std::int64_t tile_rows, int site)
    : space_(std::move(space)),
      most_rows_(std::clamp<std::int64_t>(space_.rows.upper(), 1, std::max<std::int64_t>(tile_rows, 1))),
      site_(site),
      in_batch_(space_.rows.upper() <= most_rows_ ? 1
                                                  : floor_div(space_.rows + (most_rows_ - 1), most_rows_)),
      rows_(cuts_rows() ? most_rows_ : space_.rows) {
  loop_.tiles = space_.batches * in_batch_;
  const Size tile = runtime_size("tile");
  if (space_.batches != 1) batch_ = define("batch", quotient(tile, in_batch_), 0, space_.batches.upper() - 1);
  if (!cuts_rows()) return;
  number_ = define("number", tile - batch_ * in_batch_, 0, in_batch_.upper() - 1);
  first_ = number_ * most_rows_;
  if (space_.rows.divide_exactly(most_rows_)) return;
  rows_ = define("rows", min(space_.rows - first_, most_rows_), 1, most_rows_);
  loop_.most_rows = {loop_.locals.back().name, most_rows_};
  loop_.last_rows = space_.rows - (in_batch_ - 1) * most_rows_;
}

Size Tiles::define(std::string_view label, const Size& value, std::int64_t least, std::int64_t most) {
  loop_.locals.push_back({fmt::format("tile_{}_{}", site_, label), value});
  return runtime_size(loop_.locals.back().name, least, std::max(most, least + 1));
}

bool Tiles::fix_batch(Stage& stage, const std::vector<VarId>& vars) {
  Ir& ir = stage.ir;
  ir.records_split_wish = false;
  Rewriter rewriter(ir);
  const auto digit = [&](const Size& weight, const Size& extent) {
    if (extent == space_.batches) return batch_;
    const auto [entry, is_new] = digits_.try_emplace({weight, extent});
    const Size above = quotient(batch_, weight);
    if (is_new) {
      entry->second = define(fmt::format("digit_{}", digits_.size()),
                             above - quotient(above, extent) * extent, 0, extent.upper() - 1);
    }
    return entry->second;
  };
  Size left = space_.batches;
  for (const VarId var : vars) {
    const Size extent = ir.end(var);
    if (const auto weight = left.divide_exactly(extent)) {
      rewriter.replace_var(var, digit(*weight, extent));
      std::erase(stage.outer, var);
      left = *weight;
    } else if (const auto kept = extent.divide_exactly(left)) {
      const VarId within = ir.new_var(*kept);
      rewriter.replace_var(var, Index(digit(1, left) * *kept) + Index::of(within));
      std::ranges::replace(stage.outer, var, within);
      left = 1;
    } else {
      return false;
    }
  }
  rewrite_stores(stage, rewriter);
  return left == 1;
}

VarId Tiles::fix_rows(Stage& stage, VarId var) const {
  if (!cuts_rows()) return var;
  const Size in_row = *stage.ir.end(var).divide_exactly(space_.rows);
  const VarId within = stage.ir.new_var(rows_ * in_row);
  rewrite_stores(stage, Rewriter(stage.ir).replace_var(var, Index(first_ * in_row) + Index::of(within)));
  std::ranges::replace(stage.outer, var, within);
  return within;
}

std::optional<Stage> Tiles::reduce_tile(Stage& stage, VarId var, std::vector<Buffer>& buffers) const {
  if (space_.batches != 1 || !cuts_rows() || !reduces_side_by_side(stage) ||
      !contains(stage.ir[stage.reductions()[0]].over, var)) {
    return std::nullopt;
  }
  const Size in_row = *stage.ir.end(var).divide_exactly(space_.rows);
  return reduce_piece(stage,
                      {.cut = var,
                       .start = first_ * in_row,
                       .within = stage.ir.new_var(rows_ * in_row),
                       .number = number_,
                       .part = stage.ir.new_var(in_batch_)},
                      buffers);
}

}  // namespace autotune::codegen::cpu
