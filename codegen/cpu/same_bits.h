// Schedules whose results have the same bits for every config, number of threads, size and CPU with FMA.
//
// Only the order of a reduction can change a bit. So whatever decides that order is fixed here, by rules that
// look at the reduced dimensions alone, and the search keeps the rest.
#pragma once

#include "codegen/cpu/cpu_generator.h"
#include "codegen/cpu/stage_form.h"
#include "codegen/lower/lower.h"

namespace autotune::codegen::cpu {

// It has vectors of 16 lanes, each in as many of its registers as that takes.
CpuTarget with_same_bits(CpuTarget target);

LoweringOptions same_bits_lowering();

// Whether the stage's results could depend on its schedule.
bool has_ordered_reduction(const Stage& stage);

// For such a stage. Its vectors lie along its rows if any tensor does.
StageForm same_bits_form(const Stage& stage, const std::vector<Buffer>& buffers, int lanes);

// Leaves each knob the values that keep the order.
void keep_to_same_bits(std::vector<Knob>& knobs, const Program& program);

}  // namespace autotune::codegen::cpu
