// Headers that are written beside a user's kernel.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace autotune::driver {

// What a kernel's wrapper calls.
inline constexpr std::string_view kWrapperHeader = "autotune/wrapper.h";
// CUDA's keywords, for Clang on a machine with no toolkit.
inline constexpr std::string_view kBareCudaHeader = "autotune/bare_cuda.h";
// The standard headers that we change or that NVRTC lacks, and those of the toolkit that Clang includes and
// CUDA 13 dropped.
inline constexpr std::string_view kStandInFolder = "stand_ins";

// By their paths under the include folder.
std::map<std::string, std::string> support_headers(bool is_cuda);

}  // namespace autotune::driver
