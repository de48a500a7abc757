// A user's kernel as an op.
#pragma once

#include "driver/op/op.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {

// Throws BadInput if the reference graph does not fit.
std::unique_ptr<Op> make_spec_op(BoundKernel kernel, const std::string& id, std::string stored_source);

// The same tensors, computed on the CPU by the spec's reference function, or judged there by its verifier.
std::unique_ptr<Op> make_reference_op(std::shared_ptr<const BoundKernel> kernel);

}  // namespace autotune::driver
