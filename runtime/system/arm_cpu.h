// What an aarch64 processor offers, as Linux reports it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/system/cpu.h"

namespace autotune {

// The one feature that generated kernels use. No x86 processor has it, so it also tells the two apart.
inline constexpr std::string_view kNeon = "neon";

bool is_arm_feature(std::string_view name);

#ifdef __aarch64__
// Sorted. It has every feature that is_arm_feature() knows and this machine has.
std::vector<std::string> detect_arm_features();
CpuInfo detect_arm_cpu();
#endif

}  // namespace autotune
