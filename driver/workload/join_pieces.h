// The sources of one CPU library that runs a model's pieces in order.
#pragma once

#include <span>
#include <string>

#include "codegen/emit/generator.h"
#include "runtime/store/plan.h"

namespace autotune::driver {

// `pieces` are those that the plan's steps name, generated as pieces, with their tiling knobs frozen. The
// library takes `arg_count` tensors, the model's inputs and outputs, and keeps the plan's buffers in its
// workspace.
codegen::Sources join_pieces(const std::string& name, const Plan& plan, int arg_count,
                             std::span<const codegen::Sources> pieces);

}  // namespace autotune::driver
