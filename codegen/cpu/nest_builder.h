// Puts a program's stages into loops over tiles, and gives each its form.
#pragma once

#include "codegen/cpu/choices.h"
#include "codegen/cpu/cpu_generator.h"
#include "codegen/cpu/nest.h"

namespace autotune::codegen::cpu {

// `sizes` decide only the usual answers: the nest is right at any.
Nest build_nest(const Program& program, const CpuTarget& target, int threads, const SymbolValues& sizes,
                Choices& choices);

}  // namespace autotune::codegen::cpu
