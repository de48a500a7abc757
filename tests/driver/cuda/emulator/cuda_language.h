// As much of CUDA's own words as the tests' hand-written kernels use.
#pragma once

#include "autotune/cuda/hardware.h"

#define __global__
#define __device__
#define __constant__
#define __shared__ [[gnu::section("emulated_shared")]] static  // one block runs at a time
#define __launch_bounds__(...)
#define __syncthreads() emulator::services->barrier()
#define gridDim emulator::services->grid_extent
#define blockDim emulator::services->block_extent
#define blockIdx emulator::position(emulator::services->block, gridDim)
#define threadIdx emulator::position(emulator::services->thread, blockDim)

namespace emulator {

inline Extent position(unsigned index, Extent extent) {
  return {index % extent.x, index / extent.x % extent.y, index / extent.x / extent.y};
}

}  // namespace emulator
