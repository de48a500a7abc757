// Graphs along which plain intervals widen until they prove nothing.
#pragma once

#include "codegen/graph/graph.h"

namespace autotune::testing {

// What lies between one product and the next.
enum class Between { Nothing, Relu, NormAndGelu };

codegen::Graph product_chain(DType dtype, int products, std::int64_t rows, std::int64_t depth,
                             Between between);

// Each layer has causal attention and an MLP, with norms and residuals: eight products.
codegen::Graph transformer(DType dtype, int layers, std::int64_t rows, std::int64_t width);

// Each step uses its operand twice, with slopes that cancel.
codegen::Graph pointwise_chain(DType dtype, int steps);

}  // namespace autotune::testing
