// What a generated CUDA kernel includes.
#pragma once

#include "autotune/cuda/reduce.h"
#include "autotune/kernel_abi.h"

using at::u32;
