// Shows that a committed model serves: its pieces were verified alone, which says nothing of the whole.
#pragma once

#include <span>
#include <string>

#include "driver/core/settings.h"
#include "driver/workload/workload.h"
#include "runtime/load/loaded_build.h"

namespace autotune::driver {

// Opens the build as a server would, and calls it at each point. Throws WorkFailed, with the cause.
void open_and_run(const Workload& model, const BuildRequest& build, std::span<const SymbolValues> points,
                  const Settings& settings);

}  // namespace autotune::driver
