// A first spec for a source, from its declarations.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "driver/core/settings.h"

namespace autotune::driver {

struct StartingSpecOptions {
  std::string entry;                 // if empty, the source's one kernel
  std::string folder;                // where the spec will be; if empty, paths are spelt as the source's is
  std::vector<std::string> runtime;  // the numbers that callers are to pass
};

// It can be tuned as it stands, though its sizes and its knobs' values are guesses. Throws BadInput.
nlohmann::ordered_json starting_spec(const std::string& source, const StartingSpecOptions& options,
                                     const Settings& settings);

}  // namespace autotune::driver
