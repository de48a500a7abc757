// Joins a spec with the files that its builds read.
#pragma once

#include "driver/core/settings.h"
#include "driver/spec/stored_spec.h"

namespace autotune::driver {

// With no declarations yet. `path` and `settings` are as for load_spec. Throws BadInput.
StoredSpec gather_spec(nlohmann::ordered_json document, const std::string& path, const Settings& settings);

}  // namespace autotune::driver
