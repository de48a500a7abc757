// Builds an op's committed kernels again for a target that it was not tuned for.
#pragma once

#include "driver/bundle/source_store.h"
#include "driver/core/settings.h"

namespace autotune::driver {

// `tuned` is of the settings' store, and the settings name the new target. Each bucket's ranking competes
// with the target's default, verified and timed, for as many places as it had. Where this machine cannot run
// the target, nothing says that a config suits it, and the default alone is compiled. The result is
// provisional. Throws WorkFailed if no config is correct, and Unavailable.
BuildFiles retarget(BuildFiles tuned, Settings settings);

}  // namespace autotune::driver
