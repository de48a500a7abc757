// `bench --against-log`.
#pragma once

#include "driver/bench.h"
#include "driver/cli/command.h"

namespace autotune::cli {

// For the operands, or with none for every committed op. Returns the exit code.
int bench_against_log(const Arguments& arguments, driver::BenchOptions options);

}  // namespace autotune::cli
