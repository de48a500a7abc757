// What can be known of a CUDA kernel's launch before it is compiled.
#pragma once

#include "driver/spec/number_printer.h"

namespace autotune::driver {

// Throws BadInput for a size that CUDA never allows. One that is known only at run time counts as its least.
codegen::DeviceKernel describe_launch(const BoundKernel& kernel, const StepSpec& step,
                                      const NumberPrinter& numbers);

}  // namespace autotune::driver
