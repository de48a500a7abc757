#pragma once

#include "driver/bench.h"
#include "driver/model/model_op.h"

namespace autotune::driver {

// What bench() does with a model: it times whole runs, and each piece in its place. There is no floor, and
// nothing is verified.
BenchResult bench_model(const ModelOp& model, const Settings& settings, const BenchOptions& options);

}  // namespace autotune::driver
