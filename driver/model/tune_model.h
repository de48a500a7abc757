// Tunes each distinct piece of a model, and commits the plan that runs them.
#pragma once

#include "driver/model/model_op.h"
#include "driver/tune.h"

namespace autotune::driver {

// What tune() does with a model. The budget is for all of it, and `trials` for each piece. The results are
// the pieces', then the model's own at each point of sizes.
std::vector<TuneResult> tune_model(const ModelOp& model, const Settings& settings,
                                   const TuneOptions& options);

}  // namespace autotune::driver
