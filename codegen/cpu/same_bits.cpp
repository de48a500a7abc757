#include "codegen/cpu/same_bits.h"

#include "codegen/cpu/product_knobs.h"
#include "codegen/cpu/product_shape.h"
#include "codegen/cpu/schedule.h"

namespace autotune::codegen::cpu {
namespace {

constexpr int kVectorBytes = 64;

void restrict_to(Knob& knob, const std::vector<std::int64_t>& allowed) {
  std::erase_if(knob.values, [&](std::int64_t value) { return std::ranges::count(allowed, value) == 0; });
  const bool keeps_default = std::ranges::count(knob.values, knob.initial) > 0;
  knob = make_knob(knob.name, knob.kind, knob.values, keeps_default ? knob.initial : allowed.front());
}

}  // namespace

CpuTarget with_same_bits(CpuTarget target) {
  target.vector_registers = std::max(target.vector_registers * target.vector_bytes / kVectorBytes, 4);
  target.vector_bytes = kVectorBytes;
  target.has_bf16_dot = false;
  target.same_bits = true;
  return target;
}

// So few parts are added one after another, whatever the form of the stage that does it.
LoweringOptions same_bits_lowering() { return {.splits = 8, .ignores_rows = true}; }

// Even a maximum has an order, which decides between 0 and -0.
bool has_ordered_reduction(const Stage& stage) {
  return std::ranges::any_of(stage.reductions(), [&](ValueId id) { return is_float(stage.ir[id].dtype); });
}

StageForm same_bits_form(const Stage& stage, const std::vector<Buffer>& buffers, int lanes) {
  const Ir& ir = stage.ir;
  const std::vector<StageForm> forms = list_forms(stage, buffers, lanes);
  const auto is_contiguous_along = [&](VarId var) {
    return std::ranges::any_of(stage.reductions(), [&](ValueId reduction) {
      const VarSet& over = ir[reduction].over;
      return std::ranges::any_of(ir.cone(ir[reduction].args, false), [&](ValueId id) {
        return ir[id].kind == Kind::Load && ir.stride(ir[id].index, var) == Size(1) &&
               intersects(ir[id].vars, over);
      });
    });
  };
  const std::vector<Pass> passes = list_passes(stage);
  const bool lies_along_rows = std::ranges::any_of(passes[0].vars, is_contiguous_along);
  // Every form but Rows sums each result in one order, whichever axis its lanes take.
  const auto fits = [&](const StageForm& form) {
    return form.form == Form::Stencil || (form.form == Form::Rows) == (lies_along_rows && !stage.has_window);
  };
  const auto found = std::ranges::find_if(forms, fits);
  return found == forms.end() ? forms.front() : *found;
}

void keep_to_same_bits(std::vector<Knob>& knobs, const Program& program) {
  const bool has_order = std::ranges::any_of(program.stages, [&](const Stage& stage) {
    return has_ordered_reduction(stage) && !find_product(stage, program.buffers);
  });
  const std::map<std::string_view, std::vector<std::int64_t>> allowed = {
      {kLanes, {kVectorBytes / 4}}, {kRows, {1, 2, 4}}, {kBlock, {8}}, {kStencilPoints, {4}}};
  for (Knob& knob : knobs) {
    if (has_order && allowed.contains(knob.name)) restrict_to(knob, allowed.at(knob.name));
    if (knob.name.starts_with(kProductDepth)) restrict_to(knob, {256});
    if (knob.name.starts_with(kProductCopyRows)) restrict_to(knob, {0});
    if (knob.name.starts_with(kProductPack) && knob.initial < static_cast<int>(Packing::CodeDots))
      restrict_to(knob, {static_cast<int>(Packing::Wide), static_cast<int>(Packing::Narrow)});
  }
}

}  // namespace autotune::codegen::cpu
