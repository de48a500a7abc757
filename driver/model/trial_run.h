// Shows that a committed model serves: its pieces were verified alone, which says nothing of the whole.
#pragma once

#include <span>
#include <string>

#include "driver/model/model_op.h"
#include "driver/settings.h"
#include "runtime/kernel/program.h"

namespace autotune::driver {

// Opens the build as a server would, and calls it at each point. Throws WorkFailed, with the cause.
void open_and_run(const ModelOp& model, const ProgramRequest& build, std::span<const SymbolValues> points,
                  const Settings& settings);

}  // namespace autotune::driver
