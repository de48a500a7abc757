// The cases on which a user's kernel is verified.
#pragma once

#include "driver/op/oracle.h"
#include "driver/spec/graph_reference.h"

namespace autotune::driver {

std::vector<Tensor> usual_samples(const BoundKernel& kernel, std::uint64_t seed);

// `builder` is the kernel's own. It must outlive the oracle.
std::unique_ptr<Oracle> make_spec_oracle(std::shared_ptr<const BoundKernel> kernel, Builder& builder);

}  // namespace autotune::driver
