// The hash behind identities.
#pragma once

#include <string>
#include <string_view>

namespace autotune::codegen {

// XXH3's 128 bits, as 32 hex digits.
std::string digest(std::string_view bytes);

}  // namespace autotune::codegen
