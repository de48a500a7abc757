// From a kernel spec or a T1 file to an op.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "driver/core/settings.h"
#include "driver/op/op.h"

namespace autotune::driver {

// A spec or a T1 file.
bool describes_kernel(const nlohmann::ordered_json& document);

// Files are found from the folder of `path`, or from the working folder if that is "-". Of the settings, the
// store may spare it Clang, and the -D, -U, -I, -l and -L among the compile options count as the spec's own.
std::unique_ptr<Op> load_spec(const nlohmann::ordered_json& document, const std::string& path,
                              const Settings& settings);

// Null if the text is not a spec's stored_source().
std::unique_ptr<Op> restore_spec(std::string_view stored_source);

}  // namespace autotune::driver
