// Reductions on intervals, valid for every order in which a kernel may take the terms.
#pragma once

#include <memory>
#include <span>

#include "codegen/graph/graph.h"
#include "codegen/reference/interval.h"

namespace autotune::codegen::reference {

class Reducer {
 public:
  virtual ~Reducer() = default;
  virtual void add(std::span<const Cell> terms) = 0;
  // The result of the terms since the last call.
  virtual Cell finish() = 0;
  // Of a float sum: what the last result allows for its own roundings.
  virtual double rounding() const { return 0; }
};

// Integers that are ordered as the cell's values are, with NaN on top.
Whole order_of(Cell cell, bool is_real);

// `dtype` is the operand's, and `length` the number of terms in each result.
std::unique_ptr<Reducer> make_reducer(Primitive op, DType dtype, std::int64_t length, Precision precision);

// A float sum that may be added as one chain, as a product's is.
std::unique_ptr<Reducer> make_chain_sum(std::int64_t length, Precision precision);

}  // namespace autotune::codegen::reference
