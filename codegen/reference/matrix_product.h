// A blocked matrix product on intervals. It multiplies their centres, and bounds the rest by the norms of
// rows and columns, so that it costs one f64 product.
#pragma once

#include <functional>

#include "codegen/reference/elements.h"

namespace autotune::codegen::reference {

struct ProductProblem {
  DType dtype;
  Precision precision;
  std::int64_t batch, rows, depth, columns;  // [batch, rows, depth] by [batch, depth, columns]
  std::function<Cells(Positions)> left;
  std::function<Cells(Positions)> right;
};

void multiply_matrices(const ProductProblem& problem, Tensor& low, Tensor& high);

}  // namespace autotune::codegen::reference
