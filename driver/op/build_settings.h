// From a committed build back to the settings that made it.
#pragma once

#include <string>
#include <vector>

#include "driver/core/settings.h"
#include "driver/op/op.h"
#include "runtime/store/manifest.h"

namespace autotune::driver {

// A bucket's details, with the compile options that made it.
std::string with_compile_options(const std::string& details, const std::vector<std::string>& options);
std::vector<std::string> compile_options_of(const Manifest& manifest);

// Whether the compiler may then use CPU features beyond its target's, as with -march=native or -mavx2.
bool may_add_cpu_features(const std::string& option);

// `settings` with the compile options, cache mode and other modes that give the build's id, if any do.
Settings with_modes_of_build(const Op& op, const Manifest& manifest, const Settings& settings);
// The same, for the build's own target and threads. The modes are found if this release made it on this kind
// of machine.
Settings settings_of_build(const Op& op, const Manifest& manifest, Settings settings);

}  // namespace autotune::driver
