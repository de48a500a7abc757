// Stages that `prepare` can run once for all calls.
#pragma once

#include "codegen/lower/program.h"

namespace autotune::codegen::cpu {

// Marks as constant the temporaries of fixed size that stages fill from constants alone. Products are left
// out.
void mark_constant_temporaries(Program& program);

bool is_constant_stage(const Stage& stage, const std::vector<Buffer>& buffers);

}  // namespace autotune::codegen::cpu
