// Between tensors' bytes and intervals.
#pragma once

#include <span>

#include "codegen/reference/index_map.h"
#include "codegen/reference/interval.h"
#include "runtime/base/tensor.h"

namespace autotune::codegen::reference {

using Positions = std::span<const std::int64_t>;

Tensor make_tensor(DType dtype, const Extents& shape);

// `low` and `high` have one dtype, and may be one tensor.
Cells load_cells(const Tensor& low, const Tensor& high, Positions positions);

// Writes consecutive elements, each end rounded to the nearest value of the dtype.
void store_cells(std::span<const Cell> cells, std::int64_t first, Tensor& low, Tensor& high);

}  // namespace autotune::codegen::reference
