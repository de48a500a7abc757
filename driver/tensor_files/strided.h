// Copies between a dense tensor and strided memory. Strides count elements and are not negative.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/base/tensor.h"

namespace autotune::driver {

// How many elements lie from the first to the last, both included; 0 for an empty tensor.
std::int64_t strided_extent(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides);

// Leaves the gaps alone. Of elements that share an address, the last one stays.
void scatter(const Tensor& tensor, void* first, std::span<const std::int64_t> strides);

Tensor gather(DType dtype, std::span<const std::int64_t> shape, const void* first,
              std::span<const std::int64_t> strides);

}  // namespace autotune::driver
