// The targets `cuda`, which is this machine's GPU, and `cuda:sm_NN`, which needs none.
#pragma once

#include "driver/toolchain/target.h"

namespace autotune::driver {

extern const TargetKind kCudaTargets;

FloorSources cuda_floor(const FloorWork& work);

}  // namespace autotune::driver
