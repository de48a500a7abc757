#include "codegen/cpu/constant_stages.h"

#include <algorithm>

#include "codegen/cpu/product_shape.h"

namespace autotune::codegen::cpu {

void mark_constant_temporaries(Program& program) {
  for (const Stage& stage : program.stages) {
    const Ir& ir = stage.ir;
    const auto is_fixed = [&](const ElementAccess& store) {
      const Buffer& buffer = program.buffers[store.buffer];
      return buffer.role == BufferRole::Temporary && buffer.span.constant() &&
             is_constant_value(ir, store.value, program.buffers);
    };
    const auto has_fixed_length = [&](ValueId id) { return ir.count(ir[id].over).constant().has_value(); };
    const auto is_load = [&](ValueId id) { return ir[id].kind == Kind::Load; };
    if (stage.is_product || stage.line || !std::ranges::all_of(stage.stores(), is_fixed) ||
        !std::ranges::all_of(stage.reductions(), has_fixed_length) ||
        std::ranges::none_of(stage.values(), is_load)) {
      continue;
    }
    for (const ElementAccess& store : stage.stores()) program.buffers[store.buffer].constant = true;
  }
}

bool is_constant_stage(const Stage& stage, const std::vector<Buffer>& buffers) {
  const std::vector<ElementAccess> stores = stage.stores();
  return !stores.empty() && buffers[stores.front().buffer].constant;
}

}  // namespace autotune::codegen::cpu
