// The stand-in for the Clang worker, where that is not installed.
#pragma once

#include "driver/toolchain/compile_job.h"

namespace autotune::driver {

CompileResult run_system_compiler(const std::string& program, const CompileJob& job);

}  // namespace autotune::driver
