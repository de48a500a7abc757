// What a user's kernel must answer.
#pragma once

#include "driver/spec/graph_reference.h"

namespace autotune::driver {

// "entry", "graph", "outputs", or "default" if the default config stands in for any output.
std::string reference_kind(const BoundKernel& kernel);

// `builder` is the kernel's own, and `graph` may be null. Throws WorkFailed if the reference cannot be built
// or run.
std::vector<codegen::Expected> spec_expectations(const std::shared_ptr<const BoundKernel>& kernel,
                                                 const GraphReference* graph, Builder& builder,
                                                 std::span<const Tensor> inputs);

}  // namespace autotune::driver
