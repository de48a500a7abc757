// From a committed build back to the settings that made it.
#pragma once

#include "driver/op/op.h"
#include "driver/settings.h"
#include "runtime/store/manifest.h"

namespace autotune::driver {

// `settings` with the build's target and threads. A manifest does not name its cache mode or force_unknown,
// but its id covers them, so they are set too if this release made it on this kind of machine.
Settings settings_of_build(const Op& op, const StoredBuild& build, Settings settings);

}  // namespace autotune::driver
