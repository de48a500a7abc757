// The floor on a GPU: a kernel that moves an op's bytes and computes nothing.
#pragma once

#include "driver/measure/floor.h"

namespace autotune::driver {

// `vectors` holds how many pieces of 16 bytes to read from each input, then to write to each output.
std::vector<FloorLoop> build_cuda_floor(Builder& builder, const std::vector<std::int64_t>& vectors);

}  // namespace autotune::driver
