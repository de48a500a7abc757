// Assembles a CPU kernel: a function for each stage, and the entries that run them in order.
#pragma once

#include "codegen/cpu/schedule.h"
#include "codegen/emit/host_printer.h"

namespace autotune::codegen::cpu {

// Returns the device source, and adds to `host` what that needs.
std::string print_kernel(const Nest& nest, const Schedule& schedule, SizeSpelling& sizes, HostFunction& host);

}  // namespace autotune::codegen::cpu
