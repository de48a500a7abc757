// The three sources that give a user's kernel the kernel ABI.
#pragma once

#include "codegen/emit/generator.h"
#include "driver/spec/bound_kernel.h"

namespace autotune::driver {

// Which of the spec's functions a library calls.
// A verifier's takes the inputs as they were and then the outputs, all dense, and fails if those are wrong.
enum class Role { Kernel, Reference, Verifier };

const FunctionSpec& function_of(const KernelSpec& spec, Role role);

// Those of grid_size_x to block_size_z that a kernel for Kernel Tuner uses, and that are no knobs.
std::map<std::string, std::int64_t> launch_macros(const BoundKernel& kernel, const tuner::Config& config);

// Throws WorkFailed if one of the spec's expressions has no fit value for this config.
codegen::Sources write_wrapper(const BoundKernel& kernel, Role role, const tuner::Config& config,
                               codegen::TilingMode mode, const codegen::GeneratorOptions& options);

}  // namespace autotune::driver
