// The IR's values, and the folding done as they are built.
#include <algorithm>
#include <bit>
#include <limits>
#include <set>

#include "codegen/lower/ir.h"

namespace autotune::codegen {
namespace {

// Index arithmetic is exact, where i64 values wrap, so only small values are treated as indices.
constexpr std::int64_t kLargestIndexValue = std::int64_t{1} << 30;

std::int64_t largest_integer(DType dtype) {
  if (dtype == DType::Bool) return 1;
  if (is_unsigned(dtype)) return static_cast<std::int64_t>(UINT64_MAX >> (64 - 8 * byte_size(dtype)));
  return std::numeric_limits<std::int64_t>::max() >> (64 - 8 * byte_size(dtype));
}

}  // namespace

double IrValue::real() const { return std::bit_cast<double>(integer); }

ValueId Ir::intern(IrValue value) {
  if (value.kind != Kind::Reduce) {
    value.vars = vars(value.index);
    for (const ValueId arg : value.args) value.vars = unite(value.vars, values_[arg].vars);
  }
  const auto [entry, added] = value_ids_.try_emplace(value, values_.size());
  if (added) values_.push_back(std::move(value));
  return entry->second;
}

ValueId Ir::constant(DType dtype, double value) {
  if (!is_float(dtype)) return integer(dtype, static_cast<std::int64_t>(value));
  if (dtype == DType::F32) value = static_cast<float>(value);
  return intern(IrValue{.dtype = dtype, .integer = std::bit_cast<std::int64_t>(value)});
}

ValueId Ir::integer(DType dtype, std::int64_t value) {
  return intern(IrValue{.dtype = dtype, .integer = value});
}

ValueId Ir::from_index(const Index& index) {
  if (index.terms.empty() && index.offset.constant()) return integer(DType::I64, *index.offset.constant());
  return intern(IrValue{.kind = Kind::Index, .dtype = DType::I64, .index = index});
}

ValueId Ir::is_negative(const Index& index) {
  if (const auto range = bounds(index)) {
    if (range->low.lower() >= 0) return truth(false);
    if (range->high.upper() < 0) return truth(true);
  }
  return intern(IrValue{.kind = Kind::IsNegative, .dtype = DType::Bool, .index = index});
}

ValueId Ir::load(BufferId buffer, DType dtype, const Index& index, ValueId guard) {
  if (known_truth(guard) == false) return constant(dtype, 0);
  return intern(
      IrValue{.kind = Kind::Load, .dtype = dtype, .args = {guard}, .index = index, .buffer = buffer});
}

ValueId Ir::apply(Primitive op, DType dtype, std::vector<ValueId> args) {
  if (op == Primitive::Convert && values_[args[0]].dtype == dtype) return args[0];
  if (const auto folded = fold_logic(op, args)) return *folded;
  if (const auto folded = fold_index_arithmetic(op, args)) return *folded;
  return intern(IrValue{.kind = Kind::Apply, .op = op, .dtype = dtype, .args = std::move(args)});
}

std::optional<ValueId> Ir::fold_logic(Primitive op, const std::vector<ValueId>& args) {
  const auto first = known_truth(args[0]);
  if (op == Primitive::Where) {
    if (first) return args[*first ? 1 : 2];
  } else if (op == Primitive::Not) {
    if (first) return truth(!*first);
    const IrValue& operand = values_[args[0]];
    if (operand.kind == Kind::IsNegative) return is_negative(Index(-1) - operand.index);
  } else if (op == Primitive::And || op == Primitive::Or) {
    const bool neutral = op == Primitive::And;
    if (first) return args[*first == neutral ? 1 : 0];
    if (const auto second = known_truth(args[1])) return args[*second == neutral ? 0 : 1];
    if (args[0] == args[1]) return args[0];
  }
  return std::nullopt;
}

std::optional<ValueId> Ir::fold_index_arithmetic(Primitive op, const std::vector<ValueId>& args) {
  const auto a = as_index(args.front());
  const auto b = as_index(args.back());
  if (!a || !b) return std::nullopt;
  const bool by_positive_size = b->terms.empty() && b->offset.lower() > 0;
  switch (op) {
    case Primitive::Neg:
      return from_index(*a * -1);
    case Primitive::Add:
      return from_index(*a + *b);
    case Primitive::Sub:
      return from_index(*a - *b);
    case Primitive::Mul:
      if (a->terms.empty() && a->offset.constant()) return from_index(*b * a->offset);
      if (b->terms.empty() && b->offset.constant()) return from_index(*a * b->offset);
      return std::nullopt;
    case Primitive::FloorDiv:
      return by_positive_size ? std::optional(from_index(div(*a, b->offset))) : std::nullopt;
    case Primitive::Remainder:
      return by_positive_size ? std::optional(from_index(mod(*a, b->offset))) : std::nullopt;
    case Primitive::Lt:
      return is_negative(*a - *b);
    case Primitive::Le:
      return is_negative(*a - *b - Index(1));
    default:
      return std::nullopt;
  }
}

ValueId Ir::call(std::string_view function, std::vector<ValueId> args) {
  const DType dtype = values_[args[0]].dtype;
  return intern(IrValue{.kind = Kind::Call, .dtype = dtype, .args = std::move(args), .function = function});
}

ValueId Ir::reduce(Primitive op, ValueId body, VarSet over, VarSet row) {
  if (over.empty()) return first_step(op, body);
  return intern(IrValue{.kind = Kind::Reduce,
                        .op = op,
                        .dtype = values_[body].dtype,
                        .args = {body},
                        .over = std::move(over),
                        .vars = std::move(row)});
}

ValueId Ir::require(ValueId value, ValueId violated, int status) {
  if (known_truth(violated) == false) return value;
  return intern(IrValue{
      .kind = Kind::Require, .dtype = values_[value].dtype, .args = {value, violated}, .integer = status});
}

ValueId Ir::identity(Primitive reduction, DType dtype) {
  if (reduction == Primitive::Sum || reduction == Primitive::Prod)
    return constant(dtype, reduction == Primitive::Prod ? 1 : 0);
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (is_float(dtype)) return constant(dtype, reduction == Primitive::Amin ? kInfinity : -kInfinity);
  if (reduction == Primitive::Amin) return integer(dtype, largest_integer(dtype));
  return integer(dtype, dtype == DType::Bool || is_unsigned(dtype) ? 0 : -largest_integer(dtype) - 1);
}

ValueId Ir::first_step(Primitive reduction, ValueId term) {
  const DType dtype = values_[term].dtype;
  return reduction == Primitive::Sum && is_float(dtype)
             ? apply(Primitive::Add, dtype, {constant(dtype, 0), term})
             : term;
}

Primitive Ir::combiner(Primitive reduction, DType dtype) {
  if (reduction == Primitive::Sum) return Primitive::Add;
  if (reduction == Primitive::Prod) return Primitive::Mul;
  if (dtype == DType::Bool) return reduction == Primitive::Amax ? Primitive::Or : Primitive::And;
  return reduction == Primitive::Amax ? Primitive::Maximum : Primitive::Minimum;
}

std::optional<bool> Ir::known_truth(ValueId value) const {
  const IrValue& entry = values_[value];
  if (entry.kind != Kind::Constant || entry.dtype != DType::Bool) return std::nullopt;
  return entry.integer != 0;
}

std::optional<Index> Ir::as_index(ValueId value) const {
  const IrValue& entry = values_[value];
  if (entry.dtype != DType::I64 || (entry.kind != Kind::Index && entry.kind != Kind::Constant)) {
    return std::nullopt;
  }
  const Index index = entry.kind == Kind::Index ? entry.index : Index(entry.integer);
  const auto is_small = [](const Size& size) {
    return size.lower() >= -kLargestIndexValue && size.upper() <= kLargestIndexValue;
  };
  if (!std::ranges::all_of(index.terms, is_small, &Term::scale)) return std::nullopt;
  const auto range = bounds(index);
  return range && is_small(range->low) && is_small(range->high) ? std::optional(index) : std::nullopt;
}

std::vector<ValueId> Ir::operands(const Index& index) const {
  std::vector<ValueId> found;
  std::set<AtomId> seen;
  for (std::vector<const Index*> pending{&index}; !pending.empty();) {
    const Index* next = pending.back();
    pending.pop_back();
    for (const Term& term : next->terms) {
      const Atom& entry = atoms_[term.atom];
      if (entry.kind == AtomKind::Var || !seen.insert(term.atom).second) continue;
      if (entry.kind == AtomKind::Value) found.push_back(entry.value);
      pending.push_back(&entry.operand);
    }
  }
  return found;
}

std::vector<ValueId> Ir::operands(ValueId id) const {
  std::vector<ValueId> found = operands(values_[id].index);
  found.insert(found.end(), values_[id].args.begin(), values_[id].args.end());
  return found;
}

std::vector<ValueId> Ir::cone(std::span<const ValueId> roots, bool enter_reductions) const {
  std::set<ValueId> seen;
  for (std::vector<ValueId> pending(roots.begin(), roots.end()); !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second || (values_[id].kind == Kind::Reduce && !enter_reductions)) continue;
    for (const ValueId operand : operands(id)) pending.push_back(operand);
  }
  return {seen.begin(), seen.end()};
}

std::string Ir::label(ValueId id) const {
  const auto entry = labels_.find(id);
  return entry == labels_.end() ? std::string() : entry->second;
}

}  // namespace autotune::codegen
