// The winners of a spec's search, for the build of the kernel's author.
#pragma once

#include "driver/op/op.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {

// A header for C, C++, CUDA and OpenCL that includes nothing. See docs/guides/kernels-in-your-build.md.
std::string winners_header(const BoundKernel& kernel, const std::string& identifier,
                           std::span<const SizedConfig> buckets);

}  // namespace autotune::driver
