// Searches for an op's fastest kernels and commits them, unless the store already has the answer.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "driver/core/buckets.h"
#include "driver/core/settings.h"
#include "driver/op/op.h"
#include "driver/results/result.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

// Throws BadInput.
void check_tune_options(const TuneOptions& options);

// One result for each bucket. After an interruption the trials so far are in the log, and the next call
// resumes from them. The best so far is committed as provisional along the way.
std::vector<TuneResult> tune(const Workload& workload, const Settings& settings,
                             const TuneOptions& options = {});

}  // namespace autotune::driver
