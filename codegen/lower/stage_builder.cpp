// The stage's axes, and which nodes may share them.
#include "codegen/lower/stage_builder.h"

#include <algorithm>

namespace autotune::codegen {
namespace {

// A node wanted at more positions than this is stored, or chains of stencils would grow without bound.
constexpr int kMostInstances = 9;
constexpr std::int64_t kShortestSplitColumn = 256;
constexpr std::int64_t kMostSplitColumns = 1 << 14;

}  // namespace

StageBuilder::StageBuilder(const PlanContext& context, const std::map<Size, Size>& splits,
                           const Placement& leader, bool may_split_further)
    : context_(&context), splits_(&splits) {
  const bool fills_home = leader.buffer == context.home[leader.node] && context.stored[leader.node];
  if (fills_home && is_line(node(leader.node).op)) {
    build_line(leader);
    return;
  }
  ir().records_split_wish = may_split_further;
  Position position;
  for (const Size& extent : node(leader.node).shape) {
    std::vector<VarId> vars;
    for (const Size& factor : factors(extent)) vars.push_back(ir().new_var(factor));
    position.push_back(linear_index(vars));
    axes_.insert(axes_.end(), vars.begin(), vars.end());
  }
  const ValueId always = ir().truth(true);
  const ValueId value =
      fills_home ? compute(leader.node, position, always) : pull(leader.node, position, always);
  full_stores_.push_back({leader.buffer, ir().ravel(position, leader.strides), value});
}

std::vector<Size> StageBuilder::factors(const Size& extent) const {
  if (extent == 1) return {};
  const auto split = splits_->find(extent);
  if (split == splits_->end()) return {extent};
  std::vector<Size> all = factors(*extent.divide_exactly(split->second));
  for (const Size& factor : factors(split->second)) all.push_back(factor);
  return all;
}

Index StageBuilder::linear_index(std::span<const VarId> vars) {
  Index linear;
  for (const VarId var : vars) linear = linear * ir().end(var) + Index::of(var);
  return linear;
}

// The axes that a smaller result could be indexed by: the row, or before there is one, axes at one end.
std::optional<VarSet> StageBuilder::row_with_count(const Size& count, End end) const {
  if (row_) return stage_.ir.count(*row_) == count ? row_ : std::nullopt;
  for (VarSet some = axes_; !some.empty();) {
    some.erase(end == End::Leading ? some.end() - 1 : some.begin());
    if (stage_.ir.count(some) == count) return some;
  }
  return std::nullopt;
}

bool StageBuilder::join(const Placement& result, End end) {
  const Shape& shape = node(result.node).shape;
  const bool is_full = element_count(shape) == ir().count(axes_);
  const std::optional<VarSet> vars = is_full ? axes_ : row_with_count(element_count(shape), end);
  if (!vars) return false;

  const std::size_t stored_before = newly_stored_.size();
  const int values_before = ir().value_count();
  const Position position = ir().unravel(linear_index(*vars), shape);
  const ElementAccess store{result.buffer, ir().ravel(position, result.strides),
                            pull(result.node, position, ir().truth(true))};
  if (split_wish()) return true;
  if (newly_stored_.size() != stored_before || (!is_full && row_ != vars)) return false;

  (is_full ? full_stores_ : stage_.row_stores).push_back(store);
  return std::ranges::any_of(ir().cone({&store.value, 1}, true),
                             [&](ValueId id) { return id < values_before && ir()[id].kind == Kind::Load; });
}

Stage StageBuilder::finish() && {
  for (const VarId axis : axes_)
    (!row_ || contains(*row_, axis) ? stage_.outer : stage_.inner).push_back(axis);
  std::vector<ElementAccess>& stores = stage_.inner.empty() ? stage_.row_stores : stage_.inner_stores;
  stores.insert(stores.end(), full_stores_.begin(), full_stores_.end());
  stage_.is_product &= !is_plain_sum_;
  return std::move(stage_);
}

ValueId StageBuilder::pull(NodeId id, const Position& position, ValueId guard) {
  const Node& current = node(id);
  if (split_wish() || ir().known_truth(guard) == false || element_count(current.shape) == 0) {
    return ir().constant(current.dtype, 0);
  }
  const auto key = std::make_tuple(id, position, guard);
  if (const auto known = pulled_.find(key); known != pulled_.end()) return known->second;

  ValueId value = 0;
  if (must_store(id, position, guard)) {
    if (!context_->stored[id]) newly_stored_.insert(id);
    value = ir().load(context_->home[id], current.dtype,
                      ir().ravel(position, row_major_strides(current.shape)), guard);
  } else {
    value = compute(id, position, guard);
  }
  ir().set_label(value, current.label);
  return pulled_[key] = value;
}

bool StageBuilder::must_store(NodeId id, const Position& position, ValueId guard) {
  const Node& current = node(id);
  if (context_->stored[id] || newly_stored_.contains(id)) return true;
  if (context_->nested.contains(id)) return false;
  if (is_reduction(current.op) || current.op == Primitive::Matmul) {
    if (!admit_reduction(current, position, guard)) return true;
    // Another loop may take the terms in another order, and the node must have one value.
    const bool rounds =
        is_float(current.dtype) &&
        (current.op == Primitive::Sum || current.op == Primitive::Prod || current.op == Primitive::Matmul);
    return rounds && (context_->summed.contains(id) || !summed_.insert(id).second);
  }
  return current.args.size() > 1 && ++instances_[id] > kMostInstances;
}

bool StageBuilder::is_wide(const Node& reduction) const {
  const LoweringOptions& options = context_->options;
  if (options.splits == 1 || reduction.op == Primitive::Matmul) return false;
  const Shape& from = node(reduction.args[0]).shape;
  const std::int64_t points = element_count(from).upper();
  const std::int64_t rows = std::max<std::int64_t>(1, element_count(reduction.shape).upper());
  if (options.ignores_rows) return points / rows >= options.fewest_split_points;
  if (points < options.fewest_split_points) return false;
  if (rows < options.fewest_unsplit_rows) return true;
  const bool down_columns = std::any_of(from.begin() + reduction.dims.back() + 1, from.end(),
                                        [](const Size& size) { return size != 1; });
  // A leading dimension that is kept already gives each thread its own memory.
  const Shape leading(from.begin(), from.begin() + reduction.dims.front());
  return options.split_columns && down_columns && element_count(leading).upper() < options.splits &&
         points / rows >= kShortestSplitColumn && rows <= kMostSplitColumns;
}

// A reduction is fused when each row of the stage needs exactly one of its results, so none is repeated.
bool StageBuilder::admit_reduction(const Node& reduction, const Position& position, ValueId guard) {
  if (ir().known_truth(guard) != true || stage_.is_product || stage_.line) return false;
  VarSet row;
  for (const Index& index : position) row = unite(row, ir().vars(index));
  if (row_ ? row != *row_ : !std::includes(axes_.begin(), axes_.end(), row.begin(), row.end())) return false;
  if (!always_at_most(ir().count(row), element_count(reduction.shape))) return false;

  const bool stands_alone = row == axes_ && reduction_depth_ == 0;
  if (reduction.op == Primitive::Matmul) return stands_alone && !row_;
  return stands_alone || !is_wide(reduction);
}

Index StageBuilder::reduced_position(const Size& extent, VarSet& taken) {
  // The last free axes, if together they are as long: a row that was reshaped is then walked one way.
  std::vector<VarId> vars;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    if (contains(taken, *axis)) continue;
    vars.insert(vars.begin(), *axis);
    if (ir().count(vars) != extent) continue;
    taken = unite(taken, vars);
    return linear_index(vars);
  }
  vars.clear();
  const std::vector<Size> parts = factors(extent);
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    const auto fits = [&](VarId var) { return !contains(taken, var) && ir().end(var) == *part; };
    VarId var = 0;
    if (const auto axis = std::find_if(axes_.rbegin(), axes_.rend(), fits); axis != axes_.rend()) {
      var = *axis;
    } else if (const auto spare = std::ranges::find_if(spare_vars_, fits); spare != spare_vars_.end()) {
      var = *spare;
    } else {
      var = spare_vars_.emplace_back(ir().new_var(*part));
    }
    vars.insert(vars.begin(), var);
    taken = unite(taken, {var});
  }
  return linear_index(vars);
}

}  // namespace autotune::codegen
