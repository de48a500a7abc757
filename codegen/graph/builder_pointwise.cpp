// Type promotion, broadcasting, sources and pointwise ops.
#include <algorithm>
#include <cmath>

#include "codegen/graph/builder.h"
#include "codegen/graph/elements.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

DType wider_type(DType a, DType b) {
  if (a > b) std::swap(a, b);  // up to bool, DType runs from widest to narrowest
  if (b > DType::Bool && a != b && !is_float(a)) {
    if (a == DType::Bool) return b;
    bad_input("{} and {} have no common dtype; cast one of them", dtype_name(a), dtype_name(b));
  }
  if (a == DType::F16 && b == DType::BF16) return DType::F32;
  if (a == DType::I8 && b == DType::U8) return DType::I16;
  return a;
}

int type_category(DType dtype) { return is_float(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

DType default_type(const Value& x) { return x.is_number() && is_float(x.dtype()) ? DType::F32 : x.dtype(); }

DType float_type(DType dtype) { return is_float(dtype) ? dtype : DType::F32; }

DType pair_type(const Value& a, const Value& b) { return result_type(std::vector{a, b}); }

}  // namespace

DType result_type(std::span<const Value> operands) {
  std::optional<DType> tiers[3];
  for (const Value& operand : operands) {
    auto& tier = tiers[operand.is_number() ? 2 : operand.rank() == 0 ? 1 : 0];
    tier = wider_type(tier.value_or(DType::Bool), default_type(operand));
  }
  std::optional<DType> result;
  for (const auto& tier : tiers) {
    if (tier && (!result || type_category(*tier) > type_category(*result))) result = tier;
  }
  return result.value_or(DType::F32);
}

Shape GraphBuilder::common_shape(std::span<const Value> operands) const {
  Shape shape;  // from the last dimension backwards
  std::vector<const Value*> set_by;
  for (const Value& operand : operands) {
    shape.resize(std::max(shape.size(), operand.shape().size()), 1);
    set_by.resize(shape.size());
    for (int i = 0; i < operand.rank(); ++i) {
      const Size& size = operand.shape()[operand.rank() - 1 - i];
      if (size == 1 || size == shape[i]) continue;
      if (shape[i] != 1 && !are_equal(shape[i], size, true)) {
        bad_input("{} and {} do not broadcast: their sizes at dim {} are {} and {}", set_by[i]->describe(),
                  operand.describe(), -1 - i, shape[i].str(), size.str());
      }
      shape[i] = size;
      set_by[i] = &operand;
    }
  }
  std::ranges::reverse(shape);
  return shape;
}

Value GraphBuilder::tensor(const Value& x) { return x.is_number() ? promote(x, default_type(x)) : x; }

Value GraphBuilder::promote(const Value& x, DType dtype) {
  NodeId node = x.node_;
  if (x.is_number()) {
    node = is_float(x.dtype()) ? emit({.op = Primitive::Constant, .real = x.real_}, DType::F64).node_
                               : emit({.op = Primitive::SizeValue, .size = x.integer_}, DType::I64).node_;
  } else if (x.dtype() == dtype) {
    return x;
  } else if (!is_float(dtype)) {
    node = as_stored(x).node_;
  }
  return emit({.op = Primitive::Convert, .shape = x.shape(), .args = {node}}, dtype);
}

Value GraphBuilder::rounded(const Value& x) {
  if (compute_type(x.dtype()) == x.dtype()) return x;
  const Primitive rounding = x.dtype() == DType::F16 ? Primitive::RoundToF16 : Primitive::RoundToBf16;
  return emit({.op = rounding, .shape = x.shape(), .args = {x.node_}}, x.dtype());
}

Value GraphBuilder::as_stored(const Value& x) {
  const bool is_whole =
      !x.is_number() && nodes_[x.node_].op >= Primitive::Floor && nodes_[x.node_].op <= Primitive::Trunc;
  return is_whole || !has_mends() ? x : rounded(x);
}

Value GraphBuilder::cast(const Value& x, DType dtype) { return rounded(promote(x, dtype)); }

// Arithmetic wraps a number that is too large for an integer type; an op that stores the number refuses it.
Value GraphBuilder::fitting(const Value& x, DType dtype) {
  if (x.is_number() && is_integer(dtype) && x.integer_.constant()) {
    const double number =
        is_float(x.dtype()) ? std::trunc(x.real_) : static_cast<double>(*x.integer_.constant());
    const auto [lowest, highest] = finite_limits(dtype);
    if (!(number >= (is_unsigned(dtype) ? -highest : lowest) && number <= highest)) {
      bad_input("{} does not fit {}", x.describe(), dtype_name(dtype));
    }
  }
  return promote(x, dtype);
}

Value GraphBuilder::arange(const Size& end) {
  check_sizes({end});
  return emit({.op = Primitive::Iota, .shape = {end}}, DType::I64);
}

Value GraphBuilder::full(const Shape& shape, const Value& number, std::optional<DType> dtype) {
  if (number.rank() != 0) bad_input("the value to fill with must be a number, not {}", number.describe());
  check_sizes(shape);
  return expand(rounded(fitting(number, dtype.value_or(default_type(number)))), shape);
}

// The operands have their final types already.
Value GraphBuilder::pointwise(Primitive op, DType dtype, std::vector<Value> operands) {
  Node node{.op = op, .shape = common_shape(operands)};
  for (Value& operand : operands) {
    if (operand.shape() != node.shape) operand = expand(operand, node.shape);
    node.args.push_back(operand.node_);
  }
  return emit(std::move(node), dtype);
}

Value GraphBuilder::unary(Primitive op, const Value& x) {
  const DType dtype = default_type(x);
  switch (op) {
    case Primitive::Neg:
      if (dtype == DType::Bool) bad_input("{} cannot be negated; use logical_not", x.describe());
      return pointwise(op, dtype, {tensor(x)});
    case Primitive::Abs:
      return dtype == DType::Bool ? tensor(x) : pointwise(op, dtype, {tensor(x)});
    case Primitive::Sign:
      return dtype == DType::Bool ? tensor(x) : pointwise(op, dtype, {as_stored(tensor(x))});
    case Primitive::Floor:
    case Primitive::Ceil:
    case Primitive::Round:
    case Primitive::Trunc:
      return is_float(dtype) ? pointwise(op, dtype, {as_stored(tensor(x))}) : tensor(x);
    case Primitive::IsNan:
      return is_float(dtype) ? pointwise(op, DType::Bool, {tensor(x)}) : full(x.shape(), false);
    case Primitive::Not:
      return pointwise(op, DType::Bool, {promote(x, DType::Bool)});
    default:
      if (op < Primitive::Sqrt || op > Primitive::Sigmoid)
        bad_input("{} is not a unary op", primitive_name(op));
      return pointwise(op, float_type(dtype), {promote(x, float_type(dtype))});
  }
}

Value GraphBuilder::on_bools(Primitive op, const Value& a, const Value& b) {
  switch (op) {
    case Primitive::Add:
    case Primitive::Maximum:
      return binary(Primitive::Or, a, b);
    case Primitive::Mul:
    case Primitive::Minimum:
      return binary(Primitive::And, a, b);
    case Primitive::Eq:
      return unary(Primitive::Not, binary(Primitive::Xor, a, b));
    case Primitive::Ne:
      return binary(Primitive::Xor, a, b);
    case Primitive::Lt:
      return binary(Primitive::And, unary(Primitive::Not, a), b);
    case Primitive::Le:
      return binary(Primitive::Or, unary(Primitive::Not, a), b);
    default:
      bad_input("{} and {} are both bool, which this op does not take; cast one of them{}", a.describe(),
                b.describe(), op == Primitive::Sub ? ", or use logical_xor" : "");
  }
}

Value GraphBuilder::binary(Primitive op, const Value& a, const Value& b) {
  if (op < Primitive::Add || op > Primitive::Xor) bad_input("{} is not a binary op", primitive_name(op));
  const std::vector operands{a, b};
  common_shape(operands);  // a clash is reported while the operands still have their names and types
  DType dtype = op >= Primitive::And ? DType::Bool : result_type(operands);
  if (op == Primitive::Div) dtype = float_type(dtype);
  if (dtype == DType::Bool && op < Primitive::And) return on_bools(op, a, b);
  if (op == Primitive::Pow) return power(a, b);
  if (op >= Primitive::FloorDiv && op <= Primitive::Fmod)
    return pointwise(op, dtype, {promote(as_stored(a), dtype), promote(as_stored(b), dtype)});
  return pointwise(op, op >= Primitive::Eq ? DType::Bool : dtype, {promote(a, dtype), promote(b, dtype)});
}

Value GraphBuilder::compare(Primitive op, const Value& a, const Value& b) {
  common_shape(std::vector{a, b});
  const DType dtype = pair_type(a, b);
  const auto seen = [&](const Value& x) { return as_stored(promote(as_stored(x), dtype)); };
  return binary(op, seen(a), seen(b));
}

Value GraphBuilder::bitwise(Primitive op, const Value& a, const Value& b) {
  const DType dtype = pair_type(a, b);
  if (is_float(dtype)) bad_input("{} and {} must have integer or bool dtypes", a.describe(), b.describe());
  common_shape(std::vector{a, b});
  return pointwise(op, dtype, {promote(a, dtype), promote(b, dtype)});
}

Value GraphBuilder::bitwise_not(const Value& x) {
  if (is_float(x.dtype())) bad_input("{} must have an integer or bool dtype", x.describe());
  return pointwise(Primitive::Not, x.dtype(), {tensor(x)});
}

Value GraphBuilder::power(const Value& base, const Value& exponent) {
  const DType dtype = pair_type(base, exponent);
  if (!is_float(dtype) && exponent.is_number() && exponent.integer_.upper() < 0) {
    bad_input("{} is an integer, so it cannot be raised to a negative power, {}; cast it first",
              base.describe(), exponent.describe());
  }
  const Value y = fitting(exponent, dtype);
  const Value x = expand(promote(base, dtype), common_shape(std::vector{base, exponent}));
  if (const Node* constant = nodes_.filling(y.node_)) {
    const double number = is_float(dtype) ? constant->real : static_cast<double>(constant->integer);
    if (number == 0) return full(x.shape(), 1, dtype);
    if (number == 1) return expand(x, x.shape());
    if (number == 2) return mul(x, x);
    if (number == 3) return mul(mul(x, x), x);
    // These differ from pow at -0 and -inf, so PyTorch takes them only for a plain number.
    if (number == 0.5 && exponent.is_number()) return unary(Primitive::Sqrt, x);
    if (number == -0.5 && exponent.is_number()) return unary(Primitive::Rsqrt, x);
    if (number == -1 && is_float(dtype)) return reciprocal(x);
    if (number == -2 && is_float(dtype) && exponent.is_number()) return reciprocal(mul(x, x));
  }
  return pointwise(Primitive::Pow, dtype, {x, y});
}

Value GraphBuilder::trunc_divide(const Value& a, const Value& b) {
  if (is_float(pair_type(a, b))) {
    const Value quotient = div(as_stored(a), as_stored(b));
    return pointwise(Primitive::Trunc, quotient.dtype(), {quotient});
  }
  const Value remainder = binary(Primitive::Fmod, a, b);
  const DType dtype = remainder.dtype();
  return binary(Primitive::FloorDiv, sub(promote(a, dtype), remainder), promote(b, dtype));
}

Value GraphBuilder::reciprocal(const Value& x) { return div(1, x); }

Value GraphBuilder::where(const Value& condition, const Value& a, const Value& b) {
  if (condition.dtype() != DType::Bool && condition.dtype() != DType::U8) {
    bad_input("the condition, {}, must be bool", condition.describe());
  }
  common_shape(std::vector{condition, a, b});
  const DType dtype = pair_type(a, b);
  return pointwise(Primitive::Where, dtype,
                   {promote(condition, DType::Bool), fitting(a, dtype), fitting(b, dtype)});
}

Value GraphBuilder::clamp(const Value& x, const std::optional<Value>& low, const std::optional<Value>& high) {
  if (!low && !high) bad_input("it needs a low or a high bound");
  std::vector operands{x};
  if (low) operands.push_back(*low);
  if (high) operands.push_back(*high);
  common_shape(operands);
  const DType dtype = result_type(operands);
  const auto bound = [&](const Value& value) {
    if (!value.is_number() || !is_integer(dtype) || dtype == DType::I64) return promote(value, dtype);
    // A bound past the type's range must not wrap into it.
    const auto [lowest, highest] = finite_limits(dtype);
    const Size kept = max(value.integer_, static_cast<std::int64_t>(lowest));
    return promote(dtype == DType::U64 ? kept : min(kept, static_cast<std::int64_t>(highest)), dtype);
  };
  Value result = promote(x, dtype);
  if (low) result = binary(Primitive::Maximum, result, bound(*low));
  if (high) result = binary(Primitive::Minimum, result, bound(*high));
  return result;
}

}  // namespace autotune::codegen
