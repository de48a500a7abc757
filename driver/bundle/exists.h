#pragma once

#include <unistd.h>

#include <string>

namespace autotune::driver {

inline bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

}  // namespace autotune::driver
