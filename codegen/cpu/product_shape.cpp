#include "codegen/cpu/product_shape.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cpu/stage_form.h"

namespace autotune::codegen::cpu {
namespace {

// Only ranks the axes of a load, so it need not be the target's.
constexpr int kTypicalLanes = 16;

bool is_static(const Ir& ir, const Index& index) {
  return index.offset.constant() && std::ranges::all_of(index.terms, [&](const Term& term) {
           const Atom& atom = ir.atom(term.atom);
           return term.scale.constant() && atom.divisor.constant() && is_static(ir, atom.operand);
         });
}

DType exact_type_of(const Ir& ir, ValueId id, const std::vector<Buffer>& buffers) {
  const auto& value = ir[id];
  if (value.kind == Kind::Load) return buffers[value.buffer].dtype;
  if (value.kind == Kind::Apply && value.op == Primitive::RoundToF16) return DType::F16;
  if (value.kind == Kind::Apply && value.op == Primitive::RoundToBf16) return DType::BF16;
  return value.dtype;
}

// Puts the variables that move furthest in `index` first.
void order_axis(Axis& axis, const Index& index) {
  const auto reach = [&](VarId var) { return std::pair(-std::abs(index.scale_of(var).upper()), var); };
  std::ranges::sort(axis, {}, reach);
}

// Vectors normally lie along the axis that the result is contiguous in. A narrow one would leave them half
// empty, or make a large constant the operand that is never prepared.
bool should_swap(const Stage& stage, const ProductShape& shape, const Index& result,
                 const std::vector<Buffer>& buffers) {
  const Ir& ir = stage.ir;
  const std::int64_t rows = ir.count(shape.rows).upper();
  const std::int64_t columns = ir.count(shape.columns).upper();
  const auto is_narrow = [&](std::int64_t side, std::int64_t other, ValueId other_operand) {
    const bool other_is_weight =
        other >= 64 && ir.count(shape.depth).upper() >= 128 && is_constant_value(ir, other_operand, buffers);
    return side < other && side <= (other_is_weight ? 16 : 8);
  };
  // Windows can be read in place only as A.
  if (stage.has_window && columns >= kFewestProductColumns) return false;
  if (is_narrow(columns, rows, shape.a.value)) return true;
  if (is_narrow(rows, columns, shape.b.value)) return false;
  const auto is_contiguous = [&](const Axis& axis) {
    return !axis.empty() && result.scale_of(axis.back()) == 1;
  };
  return !is_contiguous(shape.columns) && (is_contiguous(shape.rows) || rows > columns);
}

// How many of the depth's elements lie side by side in a plain A; 0 if that is not a fixed number above 1.
std::int64_t contiguous_run(const Ir& ir, const Index& index, const Axis& depth) {
  Size run = 1;
  for (auto var = depth.rbegin(); var != depth.rend() && ir.stride(index, *var) == run; ++var)
    run = run * ir.end(*var);
  const bool is_affine =
      std::ranges::all_of(depth, [&](VarId var) { return ir.stride(index, var).has_value(); });
  return is_affine && run != 1 ? run.constant().value_or(0) : 0;
}

bool suits_winograd(const Ir& ir, const ProductShape& shape) {
  if (shape.a_run == 0 || !shape.b_is_constant || shape.dtype != DType::F32 ||
      shape.a.exact_type != DType::F32 || shape.depth.size() != 3 || shape.rows.size() < 2) {
    return false;
  }
  const Index& index = ir[shape.a.value].index;
  const auto slides = [&](VarId tap, VarId place) {
    return ir.end(tap) == 3 && ir.stride(index, tap) == ir.stride(index, place);
  };
  return slides(shape.depth[0], shape.rows.end()[-2]) && slides(shape.depth[1], shape.rows.back());
}

// Sets how A's rows lie in memory, if they can be read there.
void find_rows_in_place(const Stage& stage, ProductShape& shape) {
  const Ir& ir = stage.ir;
  const Index& index = ir[shape.a.value].index;
  if (shape.a.is_plain && walks_as_one(ir, index, shape.depth) &&
      ir.stride(index, shape.depth.back()) == Size(1)) {
    shape.a_row_stride = shape.rows.empty() ? Size(0) : index.scale_of(shape.rows.back());
  } else if (shape.a.is_plain && stage.has_window && ir.count(shape.depth).constant()) {
    shape.a_run = contiguous_run(ir, index, shape.depth);
  }
}

void order_depth(const Ir& ir, ProductShape& shape, ValueId leader, const std::vector<Buffer>& buffers) {
  if (const auto load = describe_operand(ir, leader, shape.columns, shape.depth, buffers).main_load)
    order_axis(shape.depth, ir[*load].index);
  shape.a = describe_operand(ir, shape.a.value, shape.rows, shape.depth, buffers);
  shape.b = describe_operand(ir, shape.b.value, shape.columns, shape.depth, buffers);
  shape.b_is_constant = is_constant_value(ir, shape.b.value, buffers) && ir.count(shape.batch).constant() &&
                        ir.count(shape.columns).constant() && ir.count(shape.depth).constant();
}

void find_coded_rows(const Ir& ir, ProductShape& shape, const std::vector<Buffer>& buffers) {
  CodedWeights& weights = *shape.coded;
  const std::optional<CodedWeights> rows = find_coded_weights(ir, shape.a.value, buffers);
  if (!rows || rows->least_code != -128 || rows->zero || rows->offset || !shape.a.along_depth ||
      weights.bits != 4 || !weights.has_whole_zero || weights.offset) {
    return;
  }
  const std::int64_t block = find_block(ir, *rows, shape.depth);
  if (block == 0) return;
  weights.block = std::min(weights.block, block);
  shape.coded_rows = rows;
}

std::optional<ProductShape> as_bytes(const Stage& stage, ProductShape shape,
                                     const std::vector<Buffer>& buffers) {
  const Ir& ir = stage.ir;
  if (!stage.widens(shape.a.value, DType::U8) || !stage.widens(shape.b.value, DType::I8) ||
      ir.count(shape.columns).upper() < kFewestProductColumns) {
    return std::nullopt;
  }
  shape.a.value = ir[shape.a.value].args[0];
  order_depth(ir, shape, shape.a.value, buffers);
  find_rows_in_place(stage, shape);
  if (!shape.a_row_stride && shape.a_run == 0) return std::nullopt;
  const Size run = shape.a_row_stride ? ir.count(shape.depth) : shape.a_run;
  shape.is_bytes =
      run.divide_exactly(kByteRunStep) || buffers[ir[shape.a.value].buffer].role == BufferRole::Temporary;
  return shape.is_bytes ? std::optional(shape) : std::nullopt;
}

}  // namespace

ProductOperand describe_operand(const Ir& ir, ValueId root, const Axis& side, const Axis& depth,
                                const std::vector<Buffer>& buffers) {
  ProductOperand operand{.value = root, .exact_type = exact_type_of(ir, root, buffers)};
  int depth_cost = 0;
  int side_cost = 0;
  std::int64_t most_elements = -1;
  for (const ValueId id : ir.cone({&root, 1}, false)) {
    const auto& value = ir[id];
    if (value.kind != Kind::Load) continue;
    depth_cost += value_cost(ir, id, depth.back(), kTypicalLanes);
    if (!side.empty()) side_cost += value_cost(ir, id, side.back(), kTypicalLanes);
    const std::int64_t elements = buffers[value.buffer].span.upper();
    if (elements <= most_elements) continue;
    most_elements = elements;
    operand.source_bytes = byte_size(buffers[value.buffer].dtype);
    operand.main_load = ir.operands(value.index).empty() ? std::optional(id) : std::nullopt;
  }
  operand.along_depth = side.empty() || depth_cost < side_cost;
  operand.is_plain = operand.main_load == root && ir.known_truth(ir[root].args[0]) == true;
  return operand;
}

bool is_constant_value(const Ir& ir, ValueId root, const std::vector<Buffer>& buffers) {
  const auto is_fixed = [&](ValueId id) {
    const auto& value = ir[id];
    const bool varies =
        value.kind == Kind::Load && (!buffers[value.buffer].constant || buffers[value.buffer].in_place);
    return !varies && is_static(ir, value.index);
  };
  return std::ranges::all_of(ir.cone({&root, 1}, true), is_fixed);
}

bool walks_as_one(const Ir& ir, const Index& index, const Axis& axis) {
  for (std::size_t at = 1; at < axis.size(); ++at) {
    const auto major = ir.stride(index, axis[at - 1]);
    const auto minor = ir.stride(index, axis[at]);
    if (!major || !minor || *major != *minor * ir.end(axis[at])) return false;
  }
  return true;
}

std::optional<ProductShape> find_product(const Stage& stage, const std::vector<Buffer>& buffers) {
  if (!stage.is_product || stage.attention || stage.row_stores.empty()) return std::nullopt;
  const Ir& ir = stage.ir;
  const std::vector<ValueId> reductions = stage.reductions();
  if (reductions.size() != 1) return std::nullopt;
  const auto& sum = ir[reductions[0]];
  const auto& term = ir[sum.args[0]];
  if (term.kind != Kind::Apply || term.op != Primitive::Mul || sum.over.empty() || byte_size(sum.dtype) < 4)
    return std::nullopt;

  ProductShape shape{
      .sum = reductions[0], .dtype = sum.dtype, .a = {term.args[0]}, .b = {term.args[1]}, .depth = sum.over};
  for (const VarId var : stage.outer) {
    const bool in_a = contains(ir[shape.a.value].vars, var);
    const bool in_b = contains(ir[shape.b.value].vars, var);
    (!in_b ? shape.rows : in_a ? shape.batch : shape.columns).push_back(var);
  }
  const Index& result = stage.row_stores.front().index;
  for (Axis* axis : {&shape.batch, &shape.rows, &shape.columns}) order_axis(*axis, result);
  if (auto bytes = as_bytes(stage, shape, buffers)) return bytes;
  const bool swaps = should_swap(stage, shape, result, buffers);
  if (swaps) {
    std::swap(shape.a, shape.b);
    std::swap(shape.rows, shape.columns);
  }
  if (ir.count(shape.columns).upper() < kFewestProductColumns) return std::nullopt;

  // The depth is walked in the order that B lies in memory, unless A is windows or B is packed in any case.
  if (!stage.has_window) shape.coded = find_coded_weights(ir, shape.b.value, buffers);
  order_depth(ir, shape, (stage.has_window && !swaps) || shape.coded ? shape.a.value : shape.b.value,
              buffers);
  find_rows_in_place(stage, shape);
  if (shape.coded && shape.b_is_constant) shape.coded->block = find_block(ir, *shape.coded, shape.depth);
  if (shape.coded && shape.coded->block == 0) shape.coded.reset();
  if (shape.coded) find_coded_rows(ir, shape, buffers);
  shape.suits_winograd = suits_winograd(ir, shape);
  return shape;
}

std::string product_fingerprint(const Stage& stage, const std::vector<Buffer>& buffers) {
  const auto shape = find_product(stage, buffers);
  if (!shape) return {};
  return fmt::format("{} {} {} {} {} {} {} {} {} {};", stage.ir.count(shape->columns).str(),
                     stage.ir.count(shape->depth).str(), dtype_name(shape->dtype),
                     dtype_name(shape->a.exact_type), dtype_name(shape->b.exact_type), shape->b_is_constant,
                     shape->suits_winograd, shape->is_bytes, shape->coded ? shape->coded->bits : 0,
                     shape->coded_rows.has_value());
}

std::string product_fingerprints(std::span<const Stage> stages, const std::vector<Buffer>& buffers) {
  std::string all;
  for (const Stage& stage : stages) all += product_fingerprint(stage, buffers);
  return all;
}

}  // namespace autotune::codegen::cpu
