// A blocked matrix product on intervals. It multiplies their centres, and bounds the rest by the norms of
// rows and columns, so that it costs one f64 product.
#pragma once

#include <functional>

#include "codegen/reference/elements.h"
#include "codegen/reference/noise.h"

namespace autotune::codegen::reference {

struct ProductProblem {
  DType dtype;
  Precision precision;
  std::int64_t batch, rows, depth, columns;  // [batch, rows, depth] by [batch, depth, columns]
  std::function<Chunk(Positions)> left;
  std::function<Chunk(Positions)> right;
  NoiseSource source;
  bool may_skip_zeros = false;  // a kernel need not read what a 0 on the left multiplies
};

// Calls store(first, chunk) for runs of the result. They have noise only where an operand has.
using StoreChunk = std::function<void(std::int64_t first, const Chunk& chunk)>;
void multiply_matrices(const ProductProblem& problem, const StoreChunk& store);
// The same for some rows of one batch.
void multiply_rows(const ProductProblem& problem, std::int64_t batch, Positions rows,
                   const StoreChunk& store);

// Gives any elements of a float product that is too large to hold. Its operands' noise is not followed.
using ProductElements = std::function<Cells(Positions)>;
ProductElements product_on_demand(ProductProblem problem);

}  // namespace autotune::codegen::reference
