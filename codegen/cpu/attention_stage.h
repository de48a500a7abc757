// Prints an attention stage as functions handed to the prelude's schedule, autotune/cpu/attention.h.
#pragma once

#include "codegen/cpu/stage_printer.h"
#include "codegen/emit/host_printer.h"

namespace autotune::codegen::cpu {

// The body sees `scratch` too. Adds the stage's layout to `host`, and its plan as the field `name`.
void print_attention(StagePrinter& printer, const std::string& name, HostFunction& host);

}  // namespace autotune::codegen::cpu
