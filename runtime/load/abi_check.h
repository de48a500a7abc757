// Reads a kernel library's ABI version from its file. Loading it to find out would run its initializers.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace autotune {

// Nothing if the bytes are no 64-bit ELF file whose sections show a descriptor.
std::optional<int> declared_abi_version(std::string_view library);

// Empty unless the library declares a version that this release cannot call.
std::string why_abi_is_unknown(std::string_view library);

// Empty unless it is for another kind of CPU, which the loader would report as a missing file.
std::string why_architecture_differs(std::string_view library);

}  // namespace autotune
