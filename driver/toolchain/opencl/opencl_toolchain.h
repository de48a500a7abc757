// The target `opencl`: this machine's OpenCL device, for kernels that users write.
#pragma once

#include "driver/toolchain/target.h"

namespace autotune::driver {

extern const TargetKind kOpenClTargets;

}  // namespace autotune::driver
