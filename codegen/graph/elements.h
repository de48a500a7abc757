// Single elements of any dtype.
#pragma once

#include <cstdint>
#include <utility>

#include "runtime/base/tensor.h"

namespace autotune::codegen {

double real_at(const Tensor& tensor, std::int64_t index);
// Not for a float tensor. Of a u64 it gives the bits.
std::int64_t integer_at(const Tensor& tensor, std::int64_t index);

// The least and the greatest finite value.
std::pair<double, double> finite_limits(DType dtype);

}  // namespace autotune::codegen
