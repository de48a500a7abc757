// What the rest of the process can call.
#pragma once

#include <initializer_list>
#include <string_view>

namespace autotune {

// Whether the program, or a loaded library other than the one that holds this code, imports any of them.
bool is_imported_by_others(std::initializer_list<std::string_view> functions);

}  // namespace autotune
