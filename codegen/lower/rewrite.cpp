#include "codegen/lower/rewrite.h"

namespace autotune::codegen {

Rewriter& Rewriter::replace_var(VarId var, Index index) {
  replaced_vars_ = unite(replaced_vars_, {var});
  atoms_[var] = std::move(index);
  return *this;
}

Rewriter& Rewriter::replace_value(ValueId value, ValueId replacement) {
  replaces_values_ = true;
  values_[value] = replacement;
  return *this;
}

Rewriter& Rewriter::rebind_reductions() {
  rebinds_ = true;
  return *this;
}

void Rewriter::rewrite(std::vector<ElementAccess>& stores) {
  for (ElementAccess& entry : stores) entry = store(entry);
}

Index Rewriter::atom(AtomId id) {
  if (const auto known = atoms_.find(id); known != atoms_.end()) return known->second;
  const Atom& old = from_.atom(id);
  Index result = Index::of(id);
  if (old.kind == AtomKind::Div) result = ir_.div(index(old.operand), old.divisor);
  if (old.kind == AtomKind::Mod) result = ir_.mod(index(old.operand), old.divisor);
  if (old.kind == AtomKind::Value) result = ir_.index_from(value(old.value), old.divisor);
  return atoms_[id] = result;
}

Index Rewriter::index(const Index& index) {
  Index result(index.offset);
  for (const Term& term : index.terms) result = result + atom(term.atom) * term.scale;
  return result;
}

VarSet Rewriter::vars(const VarSet& old_vars) {
  VarSet result;
  for (const VarId var : old_vars) result = unite(result, ir_.vars(atom(var)));
  return result;
}

ValueId Rewriter::value(ValueId id) {
  if (const auto known = values_.find(id); known != values_.end()) return known->second;
  const IrValue& old = from_[id];
  const bool may_change =
      rebinds_ || intersects(old.vars, replaced_vars_) || (replaces_values_ && old.kind != Kind::Reduce);
  if (!may_change || (old.kind == Kind::Constant && &from_ == &ir_)) return id;
  const ValueId result = rebuild(old);
  if (const std::string label = from_.label(id); !label.empty()) ir_.set_label(result, label);
  return values_[id] = result;
}

ValueId Rewriter::rebuild(const IrValue& old) {
  if (old.kind == Kind::Apply && old.op == Primitive::Where) {
    // Skipping the dead side keeps the splitting of a long `cat` linear.
    if (const auto taken = ir_.known_truth(value(old.args[0]))) return value(old.args[*taken ? 1 : 2]);
  }
  std::vector<ValueId> args;
  args.reserve(old.args.size());
  for (const ValueId arg : old.args) args.push_back(value(arg));
  switch (old.kind) {
    case Kind::Constant:
      return is_float(old.dtype) ? ir_.constant(old.dtype, old.real()) : ir_.integer(old.dtype, old.integer);
    case Kind::Index:
      return ir_.from_index(index(old.index));
    case Kind::IsNegative:
      return ir_.is_negative(index(old.index));
    case Kind::Load:
      return ir_.load(old.buffer, old.dtype, index(old.index), args[0]);
    case Kind::Call:
      return ir_.call(old.function, std::move(args));
    case Kind::Reduce:
      return ir_.reduce(old.op, args[0], rebinds_ ? vars(old.over) : old.over, vars(old.vars));
    case Kind::Require:
      return ir_.require(args[0], args[1], static_cast<int>(old.integer));
    default:
      return ir_.apply(old.op, old.dtype, std::move(args));
  }
}

void move_accesses(Stage& stage,
                   const std::function<std::optional<ElementAccess>(const ElementAccess&)>& move) {
  Ir& ir = stage.ir;
  Rewriter rewriter(ir);
  rewriter.rebind_reductions();
  for (const ValueId id : stage.values()) {
    const IrValue& load = ir[id];
    if (load.kind != Kind::Load) continue;
    if (const auto to = move({load.buffer, load.index, id}))
      rewriter.replace_value(
          id, ir.load(to->buffer, load.dtype, rewriter.index(to->index), rewriter.value(load.args[0])));
  }
  for (auto* stores : {&stage.inner_stores, &stage.row_stores}) {
    for (ElementAccess& store : *stores) {
      if (const auto to = move(store)) store = {to->buffer, to->index, store.value};
    }
    rewriter.rewrite(*stores);
  }
}

}  // namespace autotune::codegen
