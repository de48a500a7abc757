// Settings from the environment, where an empty variable counts as one that is not set.
#pragma once

#include <cstdint>
#include <string>

namespace autotune {

std::string environment_variable(const char* name);

// A library cannot refuse to run over a misspelt setting, so these warn on standard error and take `usual`.
bool environment_switch(const char* name, bool usual);
std::int64_t environment_count(const char* name, std::int64_t usual);

}  // namespace autotune
