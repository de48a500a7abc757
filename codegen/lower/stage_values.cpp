// What each primitive means in the loop IR.
#include <algorithm>
#include <iterator>
#include <limits>

#include "autotune/kernel_abi.h"
#include "codegen/lower/stage_builder.h"

namespace autotune::codegen {
namespace {

VarSet without(const VarSet& all, const VarSet& removed) {
  VarSet rest;
  std::ranges::set_difference(all, removed, std::back_inserter(rest));
  return rest;
}

// Finds the best value first and then its first position, so that both passes are plain reductions.
ValueId position_of_best(Ir& ir, Primitive op, ValueId value, const Index& position, const VarSet& over,
                         const VarSet& row) {
  const ValueId best =
      ir.reduce(op == Primitive::Argmax ? Primitive::Amax : Primitive::Amin, value, over, row);
  ValueId is_best = ir.apply(Primitive::Eq, DType::Bool, {value, best});
  if (is_float(ir[value].dtype)) {
    is_best =
        ir.apply(Primitive::Or, DType::Bool, {is_best, ir.apply(Primitive::IsNan, DType::Bool, {value})});
  }
  const DType type =
      ir.count(over).upper() < std::numeric_limits<std::int32_t>::max() ? DType::I32 : DType::I64;
  const ValueId here = ir.apply(Primitive::Convert, type, {ir.from_index(position)});
  const ValueId candidate =
      ir.apply(Primitive::Where, type, {is_best, here, ir.identity(Primitive::Amin, type)});
  return ir.apply(Primitive::Convert, DType::I64, {ir.reduce(Primitive::Amin, candidate, over, row)});
}

}  // namespace

ValueId StageBuilder::compute(NodeId id, const Position& position, ValueId guard) {
  const Node& current = node(id);
  if (is_pointwise(current.op)) return pointwise(id, position, guard);
  if (is_reduction(current.op)) return reduction(id, position);
  if (is_layout(current.op)) return layout(current, position, guard);
  switch (current.op) {
    case Primitive::Input:
      return ir().load(current.input, current.dtype,
                       ir().ravel(position, context_->graph.signature.inputs[current.input].strides), guard);
    case Primitive::Constant:
      return is_float(current.dtype) ? ir().constant(current.dtype, current.real)
                                     : ir().integer(current.dtype, current.integer);
    case Primitive::SizeValue:
      return ir().from_index(current.size);
    case Primitive::Iota:
      return ir().from_index(position[0]);
    case Primitive::Gather:
      return gather(current, position, guard);
    default:
      return product(id, position);
  }
}

ValueId StageBuilder::pointwise(NodeId id, const Position& position, ValueId guard) {
  const Node& current = node(id);
  const GraphFacts& facts = context_->facts;
  const DType dtype = current.dtype;
  ++computed_[id];
  std::vector<ValueId> args;
  args.reserve(current.args.size());
  for (const NodeId arg : current.args) args.push_back(pull(arg, position, guard));
  if (current.op == Primitive::Exp && dtype == DType::F32 && facts.is_below_maximum(current.args[0])) {
    return ir().call("exp_nonpositive", std::move(args));
  }
  if (dtype == DType::F32 && facts.is_softmax(id)) {
    // The dividend is exact only where it is 0 or 1, and there this product is the rounded quotient.
    return ir().apply(Primitive::Mul, dtype,
                      {args[0], ir().apply(Primitive::Div, dtype, {ir().constant(dtype, 1), args[1]})});
  }

  const ValueId value = ir().apply(current.op, dtype, args);
  const bool divides = current.op == Primitive::FloorDiv || current.op == Primitive::Remainder ||
                       current.op == Primitive::Fmod;
  if (!divides || is_float(dtype) || (ir()[args[1]].kind == Kind::Constant && ir()[args[1]].integer != 0)) {
    return value;
  }
  const ValueId by_zero = ir().apply(Primitive::Eq, DType::Bool, {args[1], ir().integer(dtype, 0)});
  return ir().require(value, ir().apply(Primitive::And, DType::Bool, {guard, by_zero}),
                      AUTOTUNE_KERNEL_DIVISION_BY_ZERO);
}

ValueId StageBuilder::layout(const Node& view, Position position, ValueId guard) {
  if (view.op == Primitive::Cat) return concatenate(view, view.args, 0, position, guard);
  const Shape& from = node(view.args[0]).shape;
  if (view.op == Primitive::Reshape) {
    position = ir().unravel(ir().ravel(position, row_major_strides(view.shape)), from);
  } else if (view.op == Primitive::Permute) {
    const Position permuted = position;
    for (std::size_t dim = 0; dim < from.size(); ++dim) position[view.dims[dim]] = permuted[dim];
  } else if (view.op == Primitive::Slice) {
    position[view.dims[0]] = position[view.dims[0]] * view.step + view.size;
  } else if (view.op == Primitive::Window) {
    position[view.dims[0]] = position[view.dims[0]] * view.step + position.back() * view.integer;
    position.pop_back();
    stage_.has_window = true;
  }
  for (std::size_t dim = 0; dim < from.size(); ++dim) {
    if (from[dim] == 1) position[dim] = Index();
  }
  return pull(view.args[0], position, guard);
}

ValueId StageBuilder::concatenate(const Node& cat, std::span<const NodeId> parts, const Size& start,
                                  const Position& position, ValueId guard) {
  const int dim = cat.dims[0];
  if (parts.size() == 1) {
    Position within = position;
    within[dim] = node(parts[0]).shape[dim] == 1 ? Index() : position[dim] - start;
    return pull(parts[0], within, guard);
  }
  const auto first = parts.first(parts.size() / 2);
  Size middle = start;
  for (const NodeId part : first) middle = middle + node(part).shape[dim];
  const ValueId before = ir().is_negative(position[dim] - middle);
  const ValueId after = ir().apply(Primitive::Not, DType::Bool, {before});
  const auto where_also = [&](ValueId condition) {
    return ir().apply(Primitive::And, DType::Bool, {guard, condition});
  };
  return ir().apply(Primitive::Where, cat.dtype,
                    {before, concatenate(cat, first, start, position, where_also(before)),
                     concatenate(cat, parts.subspan(first.size()), middle, position, where_also(after))});
}

std::pair<Index, ValueId> StageBuilder::checked_index(ValueId index, const Size& extent) {
  const auto logic = [&](Primitive op, std::vector<ValueId> args) {
    return ir().apply(op, DType::Bool, std::move(args));
  };
  const ValueId zero = ir().integer(DType::I64, 0);
  const ValueId outside = logic(Primitive::Or, {logic(Primitive::Lt, {index, zero}),
                                                logic(Primitive::Le, {ir().from_index(extent), index})});
  const ValueId safe = ir().apply(Primitive::Where, DType::I64, {outside, zero, index});
  return {extent == 1 ? Index() : ir().index_from(safe, extent), outside};
}

ValueId StageBuilder::gather(const Node& gather, Position position, ValueId guard) {
  const auto also = [&](ValueId condition) {
    return ir().apply(Primitive::And, DType::Bool, {guard, condition});
  };
  const int dim = gather.dims[0];
  const Size& extent = node(gather.args[0]).shape[dim];
  // A bad index reads element 0 instead, if there is one.
  const auto [index, outside] = checked_index(pull(gather.args[1], position, guard), extent);
  position[dim] = index;
  const ValueId value = pull(gather.args[0], position, also(ir().is_negative(Index() - extent)));
  return ir().require(value, also(outside), AUTOTUNE_KERNEL_BAD_INDEX);
}

void StageBuilder::build_line(const Placement& result) {
  const Node& current = node(result.node);
  const int dim = current.dims[0];
  Line& line = stage_.line.emplace(Line{current.op});
  Position position(current.shape.size());
  for (int other = 0; other < position.size(); ++other) {
    if (other != dim && current.shape[other] != 1)
      position[other] = Index::of(axes_.emplace_back(ir().new_var(current.shape[other])));
  }
  const auto start_loop = [&](const Size& extent) {
    position[dim] = Index::of(line.vars.emplace_back(ir().new_var(extent)));
  };
  const auto store = [&](ValueId value) {
    full_stores_.push_back({result.buffer, ir().ravel(position, result.strides), value});
  };
  const ValueId always = ir().truth(true);

  if (is_sort(current.op)) {
    // The keys are stored, or are an input: a load either way.
    const ValueId first = pull(current.args[0], position, always);
    line.keys = {ir()[first].buffer, ir()[first].index, always};
    line.key_count = node(current.args[0]).shape[dim];
    start_loop(current.shape[dim]);
    return store(ir().from_index(position[dim]));
  }
  start_loop(current.shape[dim]);
  store(pull(current.args[0], position, always));
  if (is_scan(current.op)) return;

  start_loop(node(current.args[1]).shape[dim]);
  ValueId update = pull(current.args[2], position, always);
  const auto [index, outside] = checked_index(pull(current.args[1], position, always), current.shape[dim]);
  position[dim] = index;
  if (current.op != Primitive::Scatter) {
    const ValueId before =
        ir().load(result.buffer, current.dtype, ir().ravel(position, result.strides), always);
    update = ir().apply(line_combiner(current.op), current.dtype, {before, update});
  }
  store(ir().require(update, outside, AUTOTUNE_KERNEL_BAD_INDEX));
}

ValueId StageBuilder::reduction(NodeId id, Position position) {
  const Node& reduction = node(id);
  const Node& source = node(reduction.args[0]);
  if (element_count(source.shape) == 0) return ir().identity(reduction.op, reduction.dtype);
  VarSet row;
  for (const Index& index : position) row = unite(row, ir().vars(index));
  const bool is_nested = context_->nested.contains(id);
  if (!is_nested) row_ = row;
  if (!is_nested && is_wide(reduction)) stage_.wants_split = true;

  const VarSet outside = is_nested ? enter_nested(position) : row;
  VarSet taken = outside;
  for (auto dim = reduction.dims.rbegin(); dim != reduction.dims.rend(); ++dim) {
    position[*dim] = reduced_position(source.shape[*dim], taken);
  }
  ++reduction_depth_;
  ValueId body = pull(reduction.args[0], position, ir().truth(true));
  --reduction_depth_;
  if (context_->facts.may_skip_nan(id))
    body = ir().call("maximum_number", {ir().identity(Primitive::Amax, reduction.dtype), body});
  const VarSet over = without(taken, outside);
  if (reduction.op == Primitive::Argmax || reduction.op == Primitive::Argmin) {
    return position_of_best(ir(), reduction.op, body, position[reduction.dims[0]], over, row);
  }
  return ir().reduce(reduction.op, body, over, row);
}

VarSet StageBuilder::enter_nested(const Position& position) {
  if (!row_) row_ = axes_;
  stage_.is_product = has_nested_ = true;
  VarSet outside = axes_;
  for (const Index& index : position) outside = unite(outside, ir().vars(index));
  return outside;
}

ValueId StageBuilder::product(NodeId id, const Position& position) {
  const Node& matmul = node(id);
  const Size& depth = node(matmul.args[0]).shape.back();
  if (depth == 0) return ir().constant(matmul.dtype, 0);
  VarSet row = axes_, outside = axes_;
  if (context_->nested.contains(id)) {
    outside = enter_nested(position);
    row.clear();
    for (const Index& index : position) row = unite(row, ir().vars(index));
  } else {
    row_ = axes_;
    stage_.is_product = true;
    is_plain_sum_ = context_->options.ignores_rows && matmul.shape.back().upper() < kFewestProductColumns;
  }

  VarSet taken = outside;
  Position left = position;
  Position right = position;
  left.back() = right[right.size() - 2] = reduced_position(depth, taken);
  const ValueId always = ir().truth(true);
  const ValueId body = ir().apply(Primitive::Mul, matmul.dtype,
                                  {pull(matmul.args[0], left, always), pull(matmul.args[1], right, always)});
  return ir().reduce(Primitive::Sum, body, without(taken, outside), row);
}

}  // namespace autotune::codegen
