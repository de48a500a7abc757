// A device compiler's result, as C++ that the host's source is linked with.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace autotune::driver {

// Followed by a kernel's name, this flag of a device compiler adds its symbol to `autotune_device_entries`.
inline constexpr std::string_view kEntryFlag = "--autotune-entry=";

// Followed by X-Y-Z, it tells OpenCL's compiler of a block that will be launched.
inline constexpr std::string_view kBlockFlag = "--autotune-block=";

// Defines `autotune_device_image`, and the entries if there are any.
std::string image_source(int architecture, const std::string& binary, const std::string& ptx,
                         const std::vector<std::string>& entries);

}  // namespace autotune::driver
