#include "codegen/lower/passes.h"

#include <algorithm>
#include <map>

namespace autotune::codegen {

std::vector<ValueId> Pass::roots(const Ir& ir) const {
  std::vector<ValueId> all;
  all.reserve(reductions.size() + stores.size());
  for (const ValueId id : reductions) all.push_back(ir[id].args[0]);
  for (const ElementAccess& store : stores) all.push_back(store.value);
  return all;
}

std::vector<Pass> list_passes(const Stage& stage) {
  const Ir& ir = stage.ir;
  std::map<ValueId, int> depth;  // the passes that must come before a value is known
  std::map<std::pair<int, VarSet>, std::vector<ValueId>> groups;
  for (const ValueId id : stage.values()) {
    int deepest = 0;
    for (const ValueId operand : ir.operands(id)) deepest = std::max(deepest, depth[operand]);
    if (ir[id].kind == Kind::Reduce) groups[{deepest++, ir[id].over}].push_back(id);
    depth[id] = deepest;
  }
  std::vector<Pass> passes;
  passes.reserve(groups.size() + 1);
  for (const auto& [key, reductions] : groups) passes.push_back({key.second, reductions});
  if (!stage.inner.empty()) passes.push_back({as_set(stage.inner), {}, stage.inner_stores});
  return passes;
}

void sort_by_stride(const Stage& stage, std::vector<VarId>& vars) {
  const std::vector<ElementAccess> accesses = stage.accesses();
  const auto key = [&](VarId var) {
    for (const ElementAccess& access : accesses) {
      const Size scale = access.index.scale_of(var);
      if (scale != 0) return std::pair(-std::max(scale.upper(), -scale.lower()), var);
    }
    return std::pair(std::int64_t{0}, var);
  };
  std::ranges::sort(vars, {}, key);
}

}  // namespace autotune::codegen
