// Keeps kernels that are known to be wrong, or that nothing has run, out of a bundle.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/core/settings.h"
#include "runtime/store/manifest.h"

namespace autotune::driver {

// The build of the settings' store, less the kernels that its log calls wrong and the unverified defaults
// that fail now. Nothing if no kernel is left. `problems` gets a line for each that goes.
std::optional<Manifest> screen(Manifest manifest, const Settings& settings,
                               std::vector<std::string>& problems);

}  // namespace autotune::driver
