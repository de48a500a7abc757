// A compiler's flags, from one line of text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace autotune::driver {

// Blanks part them, except within quotes or after a backslash. Quotes go if they hold a blank or start a
// flag, so -I"my folder" names a folder and -DNAME="text" defines a string. Throws BadInput for an open
// quote.
std::vector<std::string> split_flags(std::string_view text);

}  // namespace autotune::driver
