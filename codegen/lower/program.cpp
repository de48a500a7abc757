#include "codegen/lower/program.h"

#include <algorithm>

namespace autotune::codegen {

std::vector<ElementAccess> Stage::stores() const {
  std::vector<ElementAccess> all = inner_stores;
  all.insert(all.end(), row_stores.begin(), row_stores.end());
  return all;
}

std::vector<ValueId> Stage::values() const {
  std::vector<ValueId> roots;
  for (const ElementAccess& store : stores()) roots.push_back(store.value);
  return ir.cone(roots, true);
}

std::vector<ValueId> Stage::reductions() const {
  std::vector<ValueId> found = values();
  std::erase_if(found, [&](ValueId id) { return ir[id].kind != Kind::Reduce; });
  return found;
}

std::vector<ElementAccess> Stage::accesses() const {
  std::vector<ElementAccess> all = stores();
  if (line && line->keys) all.push_back(*line->keys);
  for (const ValueId id : values()) {
    if (ir[id].kind == Kind::Load) all.push_back({ir[id].buffer, ir[id].index, id});
  }
  return all;
}

std::set<BufferId> Stage::buffers() const {
  std::set<BufferId> all;
  for (const ElementAccess& access : accesses()) all.insert(access.buffer);
  return all;
}

bool Stage::contracts(ValueId term) const {
  const IrValue& value = ir[term];
  return value.kind == Kind::Apply && value.op == Primitive::Mul &&
         (is_product || has_window || value.args[0] == value.args[1]);
}

bool Stage::widens(ValueId value, DType from) const {
  const IrValue& wide = ir[value];
  return wide.kind == Kind::Apply && wide.op == Primitive::Convert && wide.dtype == DType::I32 &&
         ir[wide.args[0]].dtype == from;
}

bool Program::sorts() const {
  return std::ranges::any_of(stages, [](const Stage& stage) { return stage.line && stage.line->keys; });
}

bool Program::has_attention() const {
  return std::ranges::any_of(stages, [](const Stage& stage) { return stage.attention.has_value(); });
}

Size Stage::points() const {
  Size longest = line ? line->key_count : ir.count(inner);
  for (const VarId var : line ? line->vars : VarSet()) longest = longest + ir.end(var);
  for (const ValueId id : reductions()) {
    const Size length = ir.count(ir[id].over);
    if (length.upper() > longest.upper()) longest = length;
  }
  return ir.count(outer) * longest;
}

}  // namespace autotune::codegen
