// Others' text, made safe to show.
#pragma once

#include <string>
#include <string_view>

namespace autotune {

// Escapes what could drive a terminal or turn the text around: control characters, marks of direction, and
// bytes that are not UTF-8. The characters of `kept` are let through. JSON stays the same JSON.
std::string printable(std::string_view text, std::string_view kept = "");

}  // namespace autotune
