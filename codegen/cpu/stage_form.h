// Which axis a stage's vectors lie along, from a model of what each access would cost.
#pragma once

#include "codegen/lower/passes.h"

namespace autotune::codegen::cpu {

enum class Form : std::uint8_t {
  Rows,        // each pass has vectors along one of its own axes
  Pointwise,   // no passes; vectors along `axis`
  Transposed,  // as Pointwise, with some loads brought through tiles transposed in registers
  Turned,      // only copies a tile into or out of a temporary, as Transposed would
  Columns,     // vectors along the outer `axis`, so that each lane reduces a row of its own
  Stencil,     // as Columns, for a small window, whose sums never leave the registers
  Lines,       // a scan, a scatter or a sort; vectors along `axis`, if there is one
};

struct StageForm {
  Form form = Form::Rows;
  VarId axis = -1;
  VarId source_axis = -1;  // along which the transposed loads are contiguous
  double cost = 0;         // roughly, instructions
};

// All that the stage can take, the cheapest first.
std::vector<StageForm> list_forms(const Stage& stage, const std::vector<Buffer>& buffers, int lanes);
// The best form, then at most one other that is near enough to be worth a trial.
std::vector<StageForm> rank_forms(const Stage& stage, const std::vector<Buffer>& buffers, int lanes);

// The pass's variables from the outermost loop to the one that its vectors lie along.
std::vector<VarId> loop_order(const Stage& stage, const Pass& pass, int lanes);
// Whether a pass has to wait for a reduction of the same row.
bool revisits_rows(const Stage& stage);
// Whether the rows are many and short enough to be taken a vector's worth at a time.
bool can_block_rows(const Stage& stage);
// Whether there are enough rows, and few enough passes, to have a different row in each pass.
bool can_pipeline(const Stage& stage);

bool is_transposable(const Ir& ir, const IrValue& value, const StageForm& form,
                     const std::vector<Buffer>& buffers);

// The instructions that one vector of a value takes when the lanes lie along `axis`.
int value_cost(const Ir& ir, ValueId id, VarId axis, int lanes);
int pass_cost(const Ir& ir, const Pass& pass, VarId axis, int lanes);

}  // namespace autotune::codegen::cpu
