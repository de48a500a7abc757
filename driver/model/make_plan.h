#pragma once

#include "driver/model/model_op.h"

namespace autotune::driver {

// The model's steps, with its temporaries in as few buffers as their lifetimes allow. It names no builds.
Plan make_plan(const ModelOp& model);

}  // namespace autotune::driver
