// The targets `cpu` and `cpu:LEVEL`.
#pragma once

#include "driver/toolchain/target.h"

namespace autotune::driver {

extern const TargetKind kCpuTargets;

FloorSources cpu_floor(const FloorWork& work, int vector_bytes);

}  // namespace autotune::driver
