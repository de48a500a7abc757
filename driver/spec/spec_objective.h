// What a spec's search makes least, where that is not simply the time.
#pragma once

#include "driver/op/op.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {

std::vector<std::string> reported_outputs(const BoundKernel& kernel);

// The machine's meters that the objective reads. Throws BadInput for a name that stands for nothing.
std::vector<std::string> measures_needed(const BoundKernel& kernel);

Assessment assess(const BoundKernel& kernel, const tuner::Config& config, const SymbolValues& sizes,
                  const tuner::Resources& measured);

}  // namespace autotune::driver
