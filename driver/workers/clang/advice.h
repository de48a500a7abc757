// The wheels bring a compiler, but not the system's headers and libraries that a user's kernel may name.
#pragma once

#include <string>

namespace autotune::driver {

// Adds the package to install to each line of Clang's or LLD's that misses one of those.
void add_what_to_install(std::string& messages);

}  // namespace autotune::driver
