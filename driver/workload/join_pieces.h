// The sources of one CPU library that runs a model's pieces in order.
#pragma once

#include <span>
#include <string>

#include "codegen/emit/generator.h"
#include "runtime/store/plan.h"

namespace autotune::driver {

// `pieces` are those that the plan's steps name, generated as pieces, with their tiling knobs frozen. The
// library has the model's signature, and keeps the plan's buffers in its workspace.
codegen::Sources join_pieces(const std::string& name, const Plan& plan, const Signature& signature,
                             std::span<const codegen::Sources> pieces);

}  // namespace autotune::driver
