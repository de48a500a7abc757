#include "codegen/lower/program.h"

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
  for (const ValueId id : values()) {
    if (ir[id].kind == Kind::Load) all.push_back({ir[id].buffer, ir[id].index, id});
  }
  return all;
}

bool Stage::contracts(ValueId term) const {
  const IrValue& value = ir[term];
  return value.kind == Kind::Apply && value.op == Primitive::Mul &&
         (is_product || value.args[0] == value.args[1]);
}

Size Stage::points() const {
  Size longest = ir.count(inner);
  for (const ValueId id : reductions()) {
    const Size length = ir.count(ir[id].over);
    if (length.upper() > longest.upper()) longest = length;
  }
  return ir.count(outer) * longest;
}

}  // namespace autotune::codegen
