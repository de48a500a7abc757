// Settings from the environment, where an empty variable counts as one that is not set.
#pragma once

#include <cstdint>
#include <string>

namespace autotune {

std::string environment_variable(const char* name);

// Empty if the user has none.
std::string home_folder();
// With a leading "~" or "~user" replaced as a shell would, since none does that in a quoted value or after
// "=".
std::string expand_home(const std::string& path);
inline std::string environment_path(const char* name) { return expand_home(environment_variable(name)); }

// A library cannot refuse to run over a misspelt setting, so these warn on standard error and take `usual`.
bool environment_switch(const char* name, bool usual);
std::int64_t environment_count(const char* name, std::int64_t usual);

}  // namespace autotune
