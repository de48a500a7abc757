#include "codegen/cpu/stage_form.h"

#include <algorithm>
#include <map>
#include <set>

#include "codegen/emit/value_printer.h"
#include "codegen/lower/graph_facts.h"

namespace autotune::codegen::cpu {
namespace {

constexpr int kLoopCost = 6;
constexpr int kTailCost = 8;
constexpr int kHorizontalCost = 12;
constexpr int kTransposedLoadCost = 7;
constexpr double kTurnCost = 4.5;
constexpr int kDeepestPipeline = 5;
constexpr std::int64_t kLongestBlockedRow = 4096;
constexpr std::int64_t kFewestBlockedRows = 8;
constexpr std::int64_t kWidestStencil = 32;
constexpr double kWorthATrial = 2.5;

int access_cost(const Ir& ir, const Index& index, VarId axis, int lanes) {
  const auto stride = ir.stride(index, axis);
  if (!stride) return 3 * lanes;
  const std::int64_t step = stride->constant().value_or(kWidestShuffledStride + 1);
  if (step == 0 || step == 1) return 1;
  if (step == -1) return 2;
  return step > 0 && step <= kWidestShuffledStride ? static_cast<int>(step) : 2 * lanes;
}

double typical(const Size& size) { return static_cast<double>(std::max<std::int64_t>(size.upper(), 1)); }

// What one element costs in a loop along `axis` whose steps cost `step_cost`.
double element_cost(const Ir& ir, VarId axis, int step_cost, int lanes) {
  const std::int64_t extent = std::max<std::int64_t>(ir.end(axis).upper(), 1);
  const std::int64_t steps = (extent + lanes - 1) / lanes;
  const int tail = ir.end(axis).divide_exactly(lanes) ? 0 : kTailCost;
  return (static_cast<double>(steps) * step_cost + kLoopCost + tail) / static_cast<double>(extent);
}

double row_cost(const Stage& stage, const std::vector<Pass>& passes, int lanes) {
  double cost = 1;
  for (const Pass& pass : passes) {
    const VarId axis = loop_order(stage, pass, lanes).back();
    cost += typical(stage.ir.count(pass.vars)) *
                element_cost(stage.ir, axis, pass_cost(stage.ir, pass, axis, lanes), lanes) +
            static_cast<double>(pass.reductions.size()) * kHorizontalCost;
  }
  return cost + pass_cost(stage.ir, {.vars = stage.outer, .stores = stage.row_stores}, -1, 1);
}

// Lanes cannot lie along such an axis, as that of a split reduction's pieces: they would stop at different
// steps.
bool decides_a_length(const Ir& ir, const std::vector<Pass>& passes, VarId axis) {
  return std::ranges::any_of(passes, [&](const Pass& pass) {
    return std::ranges::any_of(pass.vars, [&](VarId var) {
      const auto& limit = ir.atom(var).limit;
      return limit && contains(ir.vars(*limit), axis);
    });
  });
}

bool is_stencil(const Stage& stage, const std::vector<Pass>& passes) {
  constexpr std::int64_t kMostTaps = 1024;
  if (!stage.has_window || passes.size() != 1 || passes[0].reductions.size() != 1) return false;
  const auto is_short = [&](VarId tap) {
    return !stage.ir.atom(tap).limit && stage.ir.end(tap).constant().value_or(kMostTaps) <= kWidestStencil;
  };
  return std::ranges::all_of(passes[0].vars, is_short) && stage.ir.count(passes[0].vars).upper() <= kMostTaps;
}

// Lines that are neighbours in memory go side by side, unless each has indices of its own.
StageForm line_form(const Stage& stage, int lanes) {
  constexpr double kStepCost = 8;
  StageForm form{.form = Form::Lines, .cost = kStepCost * typical(stage.points())};
  const auto is_contiguous = [&](const ElementAccess& store) {
    return stage.ir.stride(store.index, stage.outer.back()) == Size(1);
  };
  if (stage.outer.empty() || stage.line->keys || !std::ranges::all_of(stage.row_stores, is_contiguous))
    return form;
  form.axis = stage.outer.back();
  form.cost /= std::min<double>(lanes, typical(stage.ir.end(form.axis)));
  return form;
}

// Packing the keys counts as a few more rows.
StageForm attention_form(const Ir& ir, const Attention& attention, int lanes) {
  constexpr double kMultiplyAddCost = 1.6, kWeightCost = 20, kPackingRows = 3, kUsualSeenShare = 0.75;
  double depth = typical(ir.count(attention.columns));
  for (const Attention::Dot& dot : attention.dots) depth += typical(ir.count(dot.depth));
  const double scores = typical(ir.count(attention.batch)) *
                        (typical(ir.count(attention.rows)) + kPackingRows) *
                        typical(ir.count(attention.keys));
  const double each = kMultiplyAddCost * depth + (attention.has_softmax ? kWeightCost : 2);
  return {.cost = scores / lanes * each * (attention.mask ? kUsualSeenShare : 1)};
}

std::optional<StageForm> turned_form(const Stage& stage, const std::vector<Buffer>& buffers, int lanes) {
  if (stage.row_stores.size() != 1 || !stage.inner.empty()) return std::nullopt;
  const ElementAccess& store = stage.row_stores[0];
  const IrValue& load = stage.ir[store.value];
  if (load.kind != Kind::Load || !(buffers[load.buffer].in_tile || buffers[store.buffer].in_tile) ||
      byte_size(compute_type(load.dtype)) != 4) {
    return std::nullopt;
  }
  for (const VarId axis : stage.outer) {
    for (const VarId source : stage.outer) {
      const StageForm form{Form::Turned, axis, source, typical(stage.points()) * kTurnCost / lanes};
      if (stage.ir.stride(store.index, axis) == Size(1) && stage.ir.stride(store.index, source) &&
          is_transposable(stage.ir, load, form, buffers))
        return form;
    }
  }
  return std::nullopt;
}

// The transposition that saves most, if one saves anything.
StageForm best_pointwise_form(const Stage& stage, const std::vector<Buffer>& buffers, VarId axis, int lanes) {
  const Ir& ir = stage.ir;
  const int plain = pass_cost(ir, {.stores = stage.row_stores}, axis, lanes);
  StageForm best{Form::Pointwise, axis, -1, static_cast<double>(plain)};
  const std::vector<ValueId> values = stage.values();
  for (const VarId source : stage.outer) {
    StageForm tiled{Form::Transposed, axis, source, static_cast<double>(plain)};
    const double used = std::min(1.0, typical(ir.end(source)) / lanes);
    for (const ValueId id : values) {
      if (!is_transposable(ir, ir[id], tiled, buffers)) continue;
      tiled.cost += kTransposedLoadCost / used - value_cost(ir, id, axis, lanes);
    }
    if (tiled.cost < best.cost) best = tiled;
  }
  best.cost = element_cost(ir, axis, static_cast<int>(best.cost), lanes);
  return best;
}

}  // namespace

int value_cost(const Ir& ir, ValueId id, VarId axis, int lanes) {
  const IrValue& value = ir[id];
  switch (value.kind) {
    case Kind::Constant:
    case Kind::Reduce:
      return 0;
    case Kind::Load:
      return access_cost(ir, value.index, axis, lanes);
    case Kind::Apply:
      return op_cost(value.op, value.dtype);
    case Kind::Call:
      return value.function == "exp_nonpositive" ? op_cost(Primitive::Exp, value.dtype) : 1;
    default:
      return 2;
  }
}

int pass_cost(const Ir& ir, const Pass& pass, VarId axis, int lanes) {
  const VarSet moving = unite(as_set(pass.vars), {axis});
  auto cost = static_cast<int>(pass.reductions.size());
  for (const ValueId id : ir.cone(pass.roots(ir), false)) {
    if (intersects(ir[id].vars, moving)) cost += value_cost(ir, id, axis, lanes);
  }
  // A scattered store is worse than a scattered load.
  for (const ElementAccess& store : pass.stores) cost += access_cost(ir, store.index, axis, lanes) * 3 / 2;
  return cost;
}

std::vector<VarId> loop_order(const Stage& stage, const Pass& pass, int lanes) {
  std::vector<VarId> vars = pass.vars;
  if (vars.size() == 1) return vars;
  sort_by_stride(stage, vars);
  const auto cost = [&](VarId axis) {
    return element_cost(stage.ir, axis, pass_cost(stage.ir, pass, axis, lanes), lanes);
  };
  const auto best = std::ranges::min_element(vars, {}, cost);
  std::rotate(best, best + 1, vars.end());
  return vars;
}

bool revisits_rows(const Stage& stage) {
  const auto is_reduction = [&](ValueId id) { return stage.ir[id].kind == Kind::Reduce; };
  return std::ranges::any_of(list_passes(stage), [&](const Pass& pass) {
    return std::ranges::any_of(stage.ir.cone(pass.roots(stage.ir), false), is_reduction);
  });
}

bool can_block_rows(const Stage& stage) {
  const std::vector<Pass> passes = list_passes(stage);
  const auto is_short = [&](const Pass& pass) {
    const auto has_limit = [&](VarId var) { return stage.ir.atom(var).limit.has_value(); };
    return stage.ir.count(pass.vars).upper() <= kLongestBlockedRow &&
           std::ranges::none_of(pass.vars, has_limit);
  };
  return !stage.reductions().empty() && stage.ir.count(stage.outer).upper() >= kFewestBlockedRows &&
         std::ranges::all_of(passes, is_short);
}

bool can_pipeline(const Stage& stage) {
  const std::int64_t passes = std::ssize(list_passes(stage));
  return passes >= 2 && passes <= kDeepestPipeline && stage.ir.count(stage.outer).upper() >= 2 * passes;
}

bool is_transposable(const Ir& ir, const IrValue& value, const StageForm& form,
                     const std::vector<Buffer>& buffers) {
  if (value.kind != Kind::Load || ir.known_truth(value.args[0]) != true) return false;
  if (buffers[value.buffer].dtype == DType::Bool || !ir.operands(value.index).empty()) return false;
  const auto stride = ir.stride(value.index, form.axis);
  return stride && *stride != 0 && *stride != 1 && ir.stride(value.index, form.source_axis) == Size(1);
}

std::vector<StageForm> list_forms(const Stage& stage, const std::vector<Buffer>& buffers, int lanes) {
  if (stage.line) return {line_form(stage, lanes)};
  if (stage.attention) return {attention_form(stage.ir, *stage.attention, lanes)};
  if (const auto turned = turned_form(stage, buffers, lanes)) return {*turned};
  const Ir& ir = stage.ir;
  std::vector<Pass> passes = list_passes(stage);
  const Form across_rows = is_stencil(stage, passes) ? Form::Stencil : Form::Columns;
  if (passes.size() == 2 && passes[0].vars == passes[1].vars && !revisits_rows(stage)) {
    // The first pass will do the stores too.
    passes[0].stores = passes[1].stores;
    passes.pop_back();
  }
  std::vector<StageForm> forms;
  if (!passes.empty() || stage.outer.empty()) forms.push_back({.cost = row_cost(stage, passes, lanes)});
  for (const VarId axis : stage.outer) {
    if (passes.empty()) {
      forms.push_back(best_pointwise_form(stage, buffers, axis, lanes));
      continue;
    }
    if (stage.sums_columns || decides_a_length(ir, passes, axis)) continue;
    double cost = element_cost(ir, axis, pass_cost(ir, {.stores = stage.row_stores}, axis, lanes), lanes);
    for (const Pass& pass : passes) {
      cost += typical(ir.count(pass.vars)) * element_cost(ir, axis, pass_cost(ir, pass, axis, lanes), lanes);
    }
    forms.push_back({across_rows, axis, -1, cost});
  }
  std::ranges::sort(forms, {}, [](const StageForm& form) { return std::pair(form.cost, -form.axis); });
  for (StageForm& form : forms) form.cost *= typical(ir.count(stage.outer));
  return forms;
}

std::vector<StageForm> rank_forms(const Stage& stage, const std::vector<Buffer>& buffers, int lanes) {
  std::vector<StageForm> forms = list_forms(stage, buffers, lanes);
  forms.resize(forms.size() > 1 && forms[1].cost < kWorthATrial * forms[0].cost ? 2 : 1);
  return forms;
}

}  // namespace autotune::codegen::cpu
