// The targets `cuda` and `cuda:sm_NN`, and what their compiler reports.
#pragma once

#include <span>

#include "driver/target.h"
#include "tuner/problem.h"

namespace autotune::driver {

// `cuda` becomes this machine's GPU, and throws Unavailable if there is none. `cuda:sm_90` needs nothing.
Target parse_cuda_target(std::string_view name);

// These throw Unavailable, saying what is missing.
void require_gpu_for(const Target& target);
void require_nvrtc_for(const Target& target);

// Changes when NVRTC does. Empty without one.
std::string nvrtc_identity();

// From the assembler's report: the most `registers`, `spill_bytes`, `stack_bytes` and `shared_bytes` of any
// kernel that is timed, which the unaligned fallbacks are not.
tuner::Resources read_resources(std::string_view report, std::span<const codegen::DeviceKernel> kernels);
// Why the GPU could not launch kernels that need so much. Empty if it could.
std::string exceeded_limit(const tuner::Resources& resources, const codegen::CudaTarget& limits);

}  // namespace autotune::driver
