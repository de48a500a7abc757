// Tunes each distinct piece of a model, and commits the plan that runs them.
#pragma once

#include "driver/jobs/tune.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

// What tune() does with a model. The budget is for all of it, and `trials` for each piece. The results are
// the pieces', then the model's own at each point of sizes.
std::vector<TuneResult> tune_model(const Workload& model, const Settings& settings,
                                   const TuneOptions& options);

}  // namespace autotune::driver
