// One library that runs a whole model.
#pragma once

#include "driver/compile.h"
#include "driver/model/model_op.h"

namespace autotune::driver {

// For a CPU. Each piece has the config that `choice` gives it at the model's `sizes`.
Compiled compile_model(const ModelOp& model, const Settings& settings, const ConfigChoice& choice,
                       const SymbolValues& sizes, BuildStage stage);

}  // namespace autotune::driver
