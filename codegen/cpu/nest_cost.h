// A rough model of a kernel's time, in instructions. It ranks structures, and the search times the best.
#pragma once

#include "codegen/cpu/cpu_generator.h"
#include "codegen/cpu/nest.h"

namespace autotune::codegen::cpu {

// Of one run of the stage at these sizes.
double stage_cost(const Stage& stage, const StageForm& form, const SymbolValues& sizes);
// Of all the stages, each in its best form.
double instruction_cost(const Program& program, const CpuTarget& target, const SymbolValues& sizes);
// With the waits for memory, and the threads that a loop leaves idle.
double nest_cost(const Nest& nest, const CpuTarget& target, int threads, const SymbolValues& sizes);

// The bytes that a call touches of each buffer. A table or a sparse view is larger than what is read of it.
std::map<BufferId, double> touched_bytes(const Nest& nest, const SymbolValues& sizes);

}  // namespace autotune::codegen::cpu
