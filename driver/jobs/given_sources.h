// Three sources that a graph compiler brings, to be built as they are.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "driver/jobs/compile.h"

namespace autotune::driver {

// Paths. A source that the stage does not build may be empty.
struct GivenSources {
  std::string tiling_header;
  std::string host;
  std::string kernel;
  std::string name;    // if empty, from the files' names
  std::string config;  // a config file's CONFIG; may be empty
};

// The spec that searches them. `spec` may be null, or lack the files' names and the entry, and `candidates`
// may be empty.
nlohmann::ordered_json spec_for_given(const GivenSources& given, nlohmann::ordered_json spec,
                                      std::span<const tuner::Config> candidates, const Settings& settings);

// The config becomes macros. The library exports what the sources do. Throws BadInput for a file
// that cannot be read, and WorkFailed with the compiler's message.
Compiled compile_given(const GivenSources& given, const Settings& settings, BuildPart stage);

}  // namespace autotune::driver
