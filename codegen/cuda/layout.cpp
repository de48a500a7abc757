#include "codegen/cuda/layout.h"

#include <functional>
#include <utility>

#include "codegen/lower/lower.h"
#include "codegen/lower/rewrite.h"
#include "codegen/lower/stage_passes.h"

namespace autotune::codegen::cuda {
namespace {

// A product with a side up to this long reads its other operand once, so tiles would gain nothing.
constexpr std::int64_t kLongestThinSide = 8;
constexpr std::int64_t kShortestTiledAxis = 8;
constexpr std::size_t kMostTiledLoads = 4;
constexpr std::int64_t kShortestSplitDepth = 64;

// Whether a 16-bit type holds every value of `id` exactly.
bool fits_half(const Program& program, const Ir& ir, ValueId id, DType half) {
  const IrValue& value = ir[id];
  if (value.dtype != DType::F32) return false;
  if (value.kind == Kind::Constant) return value.real() == 0;
  if (value.kind == Kind::Require) return fits_half(program, ir, value.args[0], half);
  if (value.kind == Kind::Apply) {
    if (value.op != Primitive::Where)
      return value.op == (half == DType::F16 ? Primitive::RoundToF16 : Primitive::RoundToBf16);
    return fits_half(program, ir, value.args[1], half) && fits_half(program, ir, value.args[2], half);
  }
  if (value.kind != Kind::Load) return false;
  const Buffer& buffer = program.buffers[value.buffer];
  if (buffer.dtype == half || buffer.role == BufferRole::Input) return buffer.dtype == half;
  for (const Stage& stage : program.stages) {
    for (const ElementAccess& store : stage.stores()) {
      if (store.buffer == value.buffer && !fits_half(program, stage.ir, store.value, half)) return false;
    }
  }
  return true;
}

std::optional<ProductAxes> find_product(const Stage& stage, const std::vector<Buffer>& buffers) {
  const Ir& ir = stage.ir;
  const std::vector<ValueId> reductions = stage.reductions();
  if (!stage.is_product || reductions.size() != 1) return std::nullopt;
  const IrValue& term = ir[ir[reductions[0]].args[0]];
  if (term.kind != Kind::Apply || term.op != Primitive::Mul) return std::nullopt;
  ProductAxes axes{.depth = ir[reductions[0]].over,
                   .reduction = reductions[0],
                   .left = term.args[0],
                   .right = term.args[1]};
  for (const VarId var : stage.outer) {
    const bool in_left = contains(ir[axes.left].vars, var);
    const bool in_right = contains(ir[axes.right].vars, var);
    // A tile has one depth, so the pieces of a split one are a batch.
    const bool sets_depth = std::ranges::any_of(axes.depth, [&](VarId step) {
      return ir.atom(step).limit && contains(ir.vars(*ir.atom(step).limit), var);
    });
    (in_left == in_right || sets_depth ? axes.batch : in_left ? axes.rows : axes.columns).push_back(var);
  }
  // The columns are the side along which the results are contiguous.
  const auto holds_best = [&](const std::vector<VarId>& side) {
    return contains(side, in_memory_order(stage, buffers, stage.outer, stage.row_stores).back());
  };
  if (!stage.outer.empty() && holds_best(axes.rows)) {
    std::swap(axes.rows, axes.columns);
    std::swap(axes.left, axes.right);
  }
  for (std::vector<VarId>* side : {&axes.rows, &axes.columns, &axes.depth}) sort_by_stride(stage, *side);
  return axes;
}

// Gives each point of a thin product's short side a sum of its own, so that they share the other side's
// loads.
void write_out(Stage& stage, const std::vector<VarId>& side) {
  for (const VarId var : side) {
    const auto extent = stage.ir.end(var).constant();
    if (!extent) continue;
    std::vector<ElementAccess> stores;
    for (std::int64_t point = 0; point < *extent; ++point) {
      Rewriter rewriter(stage.ir);
      rewriter.replace_var(var, Index(point));
      for (const ElementAccess& store : stage.row_stores) stores.push_back(rewriter.store(store));
    }
    stage.row_stores = std::move(stores);
    std::erase(stage.outer, var);
  }
}

void choose_pointwise_form(Layout& layout, const std::vector<Buffer>& buffers) {
  Stage& stage = layout.stage;
  if (stage.outer.empty()) return;
  stage.outer = in_memory_order(stage, buffers, stage.outer, stage.row_stores);
  const VarId axis = stage.outer.back();
  const auto is_long = [&](VarId var) { return stage.ir.end(var).upper() >= kShortestTiledAxis; };
  std::size_t most = 0;
  for (const VarId source : stage.outer) {
    const std::size_t count = is_long(axis) && is_long(source) ? tiled_loads(stage, axis, source).size() : 0;
    if (count <= most) continue;
    most = count;
    layout.form = Form::Transposed;
    layout.source_axis = source;
  }
}

Layout choose_layout(const Program& program, const Stage& original, const CudaTarget& target) {
  Layout layout{original};
  Stage& stage = layout.stage;
  const Ir& ir = stage.ir;
  if (stage.line) return {original, Form::Lines};
  if (stage.attention)
    return {.stage = original, .form = Form::Attention, .half = stage.attention->weight_type};
  if (const auto axes = find_product(stage, program.buffers)) {
    const std::int64_t rows = ir.count(axes->rows).upper();
    const std::int64_t columns = ir.count(axes->columns).upper();
    if (std::min(rows, columns) > kLongestThinSide) {
      layout.form = Form::Product;
      layout.product = *axes;
      for (const DType half : {DType::F16, DType::BF16}) {
        const auto fits = [&](ValueId operand) { return fits_half(program, ir, operand, half); };
        if (target.architecture >= 80 && fits(axes->left) && fits(axes->right)) layout.half = half;
      }
      return layout;
    }
    write_out(stage, rows <= columns ? axes->rows : axes->columns);
  }

  const std::vector<Pass> passes = list_passes(stage);
  if (passes.empty()) {
    choose_pointwise_form(layout, program.buffers);
    return layout;
  }
  const std::vector<ElementAccess> accesses = stage.accesses();
  double along_rows = 0;
  for (const Pass& pass : passes) {
    for (const VarId var : pass.vars)
      along_rows = std::max(along_rows, contiguity(ir, program.buffers, var, accesses));
  }
  stage.outer = in_memory_order(stage, program.buffers, stage.outer, accesses);
  const bool across =
      !stage.outer.empty() && contiguity(ir, program.buffers, stage.outer.back(), accesses) > along_rows;
  layout.form = across ? Form::Columns : Form::Rows;
  return layout;
}

// With few rows there would be too few blocks, and wider heads would not fit the registers.
bool suits_tensor_cores(const Program& program, const Stage& stage) {
  constexpr std::int64_t kMostDepth = 256, kMostColumns = 128;
  if (!stage.attention) return true;
  const Ir& ir = stage.ir;
  const Attention& attention = *stage.attention;
  if (!attention.weight_type || attention.dots.size() > 1) return false;
  const Attention::Dot& dot = attention.dots.front();
  const auto fits = [&](ValueId operand) { return fits_half(program, ir, operand, *attention.weight_type); };
  return fits(dot.query) && fits(dot.key) && fits(*attention.values) &&
         ir.count(attention.rows).upper() > kLongestThinSide &&
         ir.count(dot.depth).constant().value_or(kMostDepth + 1) <= kMostDepth &&
         ir.count(attention.columns).constant().value_or(kMostColumns + 1) <= kMostColumns;
}

void split_products(Program& program, int parts) {
  std::vector<Stage> stages;
  for (Stage& stage : program.stages) {
    const auto axes = find_product(stage, program.buffers);
    if (axes && stage.ir.count(axes->depth).upper() >= parts * kShortestSplitDepth) {
      if (auto pieces = split_reductions(stage, parts, program.buffers)) {
        pieces->is_product = std::exchange(stage.is_product, false);
        stage.wants_split = true;
        stages.push_back(std::move(*pieces));
      }
    }
    stages.push_back(std::move(stage));
  }
  program.stages = std::move(stages);
}

}  // namespace

GridLayout plan_stages(const Graph& graph, const CudaTarget& target, int splits, int depth_splits) {
  LoweringOptions options{.splits = splits,
                          .fewest_unsplit_rows = target.multiprocessors,
                          .longest_unrolled_axis = kLongestUnrolledAxis,
                          .blocks_attention = target.architecture >= 80};
  GridLayout plan{lower(graph, options)};
  if (!std::ranges::all_of(plan.program.stages,
                           std::bind_front(suits_tensor_cores, std::cref(plan.program)))) {
    options.blocks_attention = false;
    plan.program = lower(graph, options);
  }
  if (depth_splits > 1) split_products(plan.program, depth_splits);
  for (const Stage& stage : plan.program.stages)
    plan.layouts.push_back(choose_layout(plan.program, stage, target));
  return plan;
}

std::vector<ValueId> tiled_loads(const Stage& stage, VarId axis, VarId source_axis) {
  const Ir& ir = stage.ir;
  std::vector<ValueId> loads = stage.values();
  std::erase_if(loads, [&](ValueId id) {
    const IrValue& load = ir[id];
    return load.kind != Kind::Load || !contains(ir.vars(load.index), axis) ||
           nearness(ir, load.index, axis) > 0 || ir.stride(load.index, source_axis) != Size(1) ||
           !ir.operands(load.index).empty();
  });
  loads.resize(std::min(loads.size(), kMostTiledLoads));
  return loads;
}

}  // namespace autotune::codegen::cuda
