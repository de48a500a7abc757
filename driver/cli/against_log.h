// `bench --against-log`.
#pragma once

#include "driver/cli/command.h"
#include "driver/jobs/bench.h"

namespace autotune::cli {

// For the operands, or with none for every committed op. Returns the exit code.
int bench_against_log(const Arguments& arguments, driver::BenchOptions options);

}  // namespace autotune::cli
