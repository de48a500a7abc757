// From a model that was cut to the plan that runs it.
#pragma once

#include "driver/workload/workload.h"

namespace autotune::driver {

// The model's steps, with its temporaries in as few buffers as their lifetimes allow. It names no builds.
Plan make_plan(const Workload& model);
// The same, but each step's op is an index into `uses`, so that a piece may have a kernel for each of its
// sizes.
Plan make_plan(const Workload& model, std::span<const UnitUse> uses);

}  // namespace autotune::driver
