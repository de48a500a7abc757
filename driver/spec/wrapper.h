// The three sources that give a user's kernel the kernel ABI.
#pragma once

#include "codegen/emit/generator.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {

// Which of the spec's functions a library calls.
enum class Role { Kernel, Reference };

// Throws WorkFailed if one of the spec's expressions has no fit value for this config.
codegen::Sources write_wrapper(const BoundKernel& kernel, Role role, const tuner::Config& config,
                               codegen::TilingMode mode, const codegen::GeneratorOptions& options);

}  // namespace autotune::driver
