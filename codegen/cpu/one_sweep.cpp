#include "codegen/cpu/one_sweep.h"

#include <algorithm>

#include "codegen/lower/passes.h"
#include "codegen/lower/rewrite.h"
#include "codegen/lower/stage_passes.h"

namespace autotune::codegen::cpu {
namespace {

bool only_stores_reductions(const Stage& stage) {
  const auto is_reduction = [&](const ElementAccess& store) {
    return stage.ir[store.value].kind == Kind::Reduce;
  };
  return !stage.is_product && stage.outer.size() == 1 && reduces_side_by_side(stage) &&
         std::ranges::all_of(stage.row_stores, is_reduction) &&
         stage.ir[stage.row_stores[0].value].over.size() == 1;
}

bool writes_any(const Stage& stage, const std::set<BufferId>& buffers) {
  return std::ranges::any_of(stage.stores(),
                             [&](const ElementAccess& store) { return buffers.contains(store.buffer); });
}

// `rows` with the work of `columns` added.
std::optional<Stage> with_column_sums(Stage rows, const Stage& columns) {
  const std::vector<Pass> passes = list_passes(rows);
  const auto differs = [&](const Pass& pass) { return pass.vars != passes[0].vars; };
  if (rows.is_product || rows.outer.size() != 1 || passes.empty() || passes[0].vars.size() != 1 ||
      std::ranges::any_of(passes, differs)) {
    return std::nullopt;
  }
  Ir& ir = rows.ir;
  const Ir& from = columns.ir;
  const VarId along = passes[0].vars[0], down = from[columns.row_stores[0].value].over[0];
  if (from.end(down) != ir.end(rows.outer[0]) || from.end(columns.outer[0]) != ir.end(along))
    return std::nullopt;

  Rewriter moved(from, ir);
  moved.replace_var(down, Index::of(rows.outer[0])).replace_var(columns.outer[0], Index::of(along));
  const std::vector<ElementAccess> accesses = rows.accesses(), stores = rows.stores();
  bool shares_memory = false;
  for (const ValueId id : columns.values()) {
    const IrValue& load = from[id];
    if (load.kind != Kind::Load) continue;
    const Index index = moved.index(load.index);
    const auto is_same = [&](const ElementAccess& access) {
      return access.buffer == load.buffer && access.index == index;
    };
    shares_memory |= index.scale_of(along) == 1 && index.scale_of(rows.outer[0]) != 0 &&
                     std::ranges::any_of(accesses, is_same);
    if (!writes_any(rows, {load.buffer})) continue;
    // What the rows store is taken from their registers.
    const auto store = std::ranges::find_if(stores, is_same);
    if (store == stores.end() || from.known_truth(load.args[0]) != true) return std::nullopt;
    moved.replace_value(id, store->value);
  }
  if (!shares_memory) return std::nullopt;

  for (const ElementAccess& store : columns.row_stores) {
    const IrValue& sum = from[store.value];
    const Index index = moved.index(store.index);
    const ValueId so_far = ir.load(store.buffer, sum.dtype, index, ir.truth(true));
    rows.inner_stores.push_back(
        {store.buffer, index,
         ir.apply(Ir::combiner(sum.op, sum.dtype), sum.dtype, {so_far, moved.value(sum.args[0])})});
  }
  rows.inner = {along};
  rows.sums_columns = true;
  return rows;
}

}  // namespace

bool sweep_once(std::vector<Stage>& stages, const std::vector<Buffer>& buffers) {
  bool changed = false;
  for (auto columns = stages.begin(); columns != stages.end(); ++columns) {
    const auto can_wait_for_rows = [&](const ElementAccess& store) {
      const auto uses_it = [&](const Stage& stage) { return stage.buffers().contains(store.buffer); };
      return buffers[store.buffer].dtype == columns->ir[store.value].dtype &&
             std::ranges::count_if(stages, uses_it) == 1;
    };
    if (!only_stores_reductions(*columns) || !std::ranges::all_of(columns->row_stores, can_wait_for_rows))
      continue;
    for (auto rows = stages.end(); rows != stages.begin();) {
      if (--rows == columns) continue;
      if (auto both = with_column_sums(*rows, *columns)) {
        *rows = std::move(*both);
        for (ElementAccess& store : columns->row_stores)
          store.value = columns->ir.identity(columns->ir[store.value].op, columns->ir[store.value].dtype);
        if (rows < columns) std::rotate(rows, columns, columns + 1);
        changed = true;
        break;
      }
      // The sums cannot move to before what they read.
      if (writes_any(*rows, columns->buffers())) break;
    }
  }
  return changed;
}

}  // namespace autotune::codegen::cpu
