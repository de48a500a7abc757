#pragma once

#include "driver/check/check.h"
#include "driver/model/model_op.h"

namespace autotune::driver {

// What check() does with a model. Each piece is checked as an op of its own. With inputs or expected outputs,
// the whole is run as well, and held to a tolerance: after many layers, derived bounds accept anything.
void check_model(const ModelOp& model, const Settings& settings, const CheckOptions& options,
                 const std::function<void(const CheckResult&)>& report);

}  // namespace autotune::driver
