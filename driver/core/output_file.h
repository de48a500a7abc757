// Writes a file that the user has named.
#pragma once

#include <string>
#include <string_view>

namespace autotune::driver {

// A regular file is replaced whole or not at all, and a link keeps pointing at it. A device or a pipe is
// written to, and "-" is standard output. Missing folders are made. Throws BadInput if the path is a folder,
// and else Unavailable.
void write_output_file(const std::string& path, std::string_view bytes);

}  // namespace autotune::driver
