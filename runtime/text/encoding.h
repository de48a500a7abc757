// Text as editors and shells save it.
#pragma once

#include <string>
#include <string_view>

namespace autotune {

// UTF-16 and UTF-32 become UTF-8, and a byte order mark goes. Other bytes stay as they are. Throws BadInput.
std::string to_utf8(std::string bytes, std::string_view source_name);

}  // namespace autotune
