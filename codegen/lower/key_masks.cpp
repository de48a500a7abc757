#include "codegen/lower/key_masks.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

namespace autotune::codegen {
namespace {

bool follows_dot(const Ir& ir, ValueId id) {
  return std::ranges::any_of(ir.cone({&id, 1}, false),
                             [&](ValueId part) { return ir[part].kind == Kind::Reduce; });
}

bool scales_up_or_down(const Ir& ir, const IrValue& value) {
  return value.kind == Kind::Apply && (value.op == Primitive::Mul || value.op == Primitive::Div) &&
         ir[value.args[1]].kind == Kind::Constant && ir[value.args[1]].real() > 0 &&
         std::isfinite(ir[value.args[1]].real());
}

bool only_rounds(const IrValue& value) {
  return value.kind == Kind::Apply &&
         (value.op == Primitive::RoundToF16 || value.op == Primitive::RoundToBf16);
}

std::optional<ValueId> mask_by_condition(Ir& ir, ValueId condition, std::optional<ValueId> a,
                                         std::optional<ValueId> b) {
  if ((!a && !b) || follows_dot(ir, condition)) return std::nullopt;
  const ValueId zero = ir.constant(DType::F32, 0);
  return ir.apply(Primitive::Where, DType::F32, {condition, a.value_or(zero), b.value_or(zero)});
}

class MaskBounder {
 public:
  MaskBounder(Ir& ir, const BlockCorners& corners) : ir_(ir), corners_(corners) {
    for (const auto& [var, ends] : corners) moving_.push_back(var);
  }

  MaskBound bound(ValueId mask) && {
    const ValueId highest = upper(mask);
    return {highest, knows_all_};
  }

 private:
  std::optional<Index> extreme(const Index& index, bool greatest) {
    Index result(index.offset);
    for (const Term& term : index.terms) {
      const Atom& atom = ir_.atom(term.atom);
      if (!intersects(atom.vars, moving_)) {
        result = result + Index::of(term.atom) * term.scale;
        continue;
      }
      if (atom.kind != AtomKind::Var || (term.scale.lower() < 0 && term.scale.upper() > 0))
        return std::nullopt;
      const auto [least, most] = corners_.at(term.atom);
      result = result + Index::of(greatest == (term.scale.lower() >= 0) ? most : least) * term.scale;
    }
    return result;
  }

  // Whether the condition may hold somewhere in the block, or else whether it must everywhere.
  ValueId holds(ValueId id, bool somewhere) {
    const IrValue& value = ir_[id];
    if (!intersects(value.vars, moving_)) return id;
    if (value.kind == Kind::IsNegative) {
      if (const auto index = extreme(value.index, !somewhere)) return ir_.is_negative(*index);
    } else if (value.kind == Kind::Apply && value.op == Primitive::Not) {
      return ir_.apply(value.op, DType::Bool, {holds(value.args[0], !somewhere)});
    } else if (value.kind == Kind::Apply && (value.op == Primitive::And || value.op == Primitive::Or)) {
      return ir_.apply(value.op, DType::Bool,
                       {holds(value.args[0], somewhere), holds(value.args[1], somewhere)});
    }
    knows_all_ = false;
    return ir_.truth(somewhere);
  }

  ValueId upper(ValueId id) {
    const IrValue& value = ir_[id];
    const auto apply = [&](Primitive op, std::vector<ValueId> args) {
      return ir_.apply(op, DType::F32, std::move(args));
    };
    if (!intersects(value.vars, moving_)) return id;
    if (only_rounds(value)) return apply(value.op, {upper(value.args[0])});
    if (scales_up_or_down(ir_, value)) return apply(value.op, {upper(value.args[0]), value.args[1]});
    if (value.kind == Kind::Apply && value.op == Primitive::Add)
      return apply(value.op, {upper(value.args[0]), upper(value.args[1])});
    // Only -inf outweighs an unknown term.
    if (value.kind == Kind::Apply && value.op == Primitive::Sub)
      return apply(Primitive::Add, {upper(value.args[0]), unknown()});
    if (value.kind != Kind::Apply || value.op != Primitive::Where) return unknown();
    const ValueId a = upper(value.args[1]), b = upper(value.args[2]);
    const ValueId either =
        apply(Primitive::Where, {holds(value.args[0], true), apply(Primitive::Maximum, {a, b}), b});
    return apply(Primitive::Where, {holds(value.args[0], false), a, either});
  }

  ValueId unknown() {
    knows_all_ = false;
    return ir_.constant(DType::F32, FLT_MAX);
  }

  Ir& ir_;
  const BlockCorners& corners_;
  VarSet moving_;
  bool knows_all_ = true;
};

}  // namespace

std::optional<ValueId> mask_of_exponent(Ir& ir, ValueId exponent) {
  const IrValue& value = ir[exponent];
  if (value.kind == Kind::Constant) return value.real() < -1e38 ? std::optional(exponent) : std::nullopt;
  if (!follows_dot(ir, exponent)) return exponent;
  if (value.kind != Kind::Apply) return std::nullopt;
  const auto part = [&](std::size_t at) { return mask_of_exponent(ir, value.args[at]); };
  if (only_rounds(value)) return part(0);
  if (value.op == Primitive::Where) return mask_by_condition(ir, value.args[0], part(1), part(2));
  if (value.op == Primitive::Add) {
    const auto a = part(0), b = part(1);
    return a && b ? ir.apply(Primitive::Add, DType::F32, {*a, *b}) : a ? a : b;
  }
  const bool subtracts = value.op == Primitive::Sub && !follows_dot(ir, value.args[1]);
  const auto mask = subtracts || scales_up_or_down(ir, value) ? part(0) : std::nullopt;
  return mask ? std::optional(ir.apply(value.op, DType::F32, {*mask, value.args[1]})) : std::nullopt;
}

std::optional<ValueId> mask_of_weight(Ir& ir, ValueId weight) {
  const IrValue& value = ir[weight];
  if (value.kind == Kind::Constant)
    return value.real() == 0 ? std::optional(ir.constant(DType::F32, -HUGE_VAL)) : std::nullopt;
  if (value.kind != Kind::Apply) return std::nullopt;
  const auto part = [&](std::size_t at) { return mask_of_weight(ir, value.args[at]); };
  if (only_rounds(value)) return part(0);
  if (value.op == Primitive::Exp) return mask_of_exponent(ir, value.args[0]);
  if (value.op == Primitive::Where) return mask_by_condition(ir, value.args[0], part(1), part(2));
  if (value.op != Primitive::Mul) return std::nullopt;
  const auto first = part(0);
  return first ? first : part(1);
}

MaskBound bound_mask(Ir& ir, ValueId mask, const BlockCorners& corners) {
  return MaskBounder(ir, corners).bound(mask);
}

}  // namespace autotune::codegen
