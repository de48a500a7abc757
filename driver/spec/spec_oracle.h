// The cases on which a user's kernel is verified.
#pragma once

#include "driver/op/oracle.h"
#include "driver/spec/graph_reference.h"

namespace autotune::driver {

// `graph` is the spec's reference graph, or null.
std::vector<Tensor> usual_samples(const BoundKernel& kernel, const GraphReference* graph, std::uint64_t seed);

// `builder` is the kernel's own. It and the graph must outlive the oracle.
std::unique_ptr<Oracle> make_spec_oracle(std::shared_ptr<const BoundKernel> kernel,
                                         const GraphReference* graph, Builder& builder);

}  // namespace autotune::driver
