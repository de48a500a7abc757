// What this machine's processor offers.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace autotune {

struct CpuInfo {
  std::string architecture;  // "x86-64" or "aarch64"
  std::string model;         // "AMD EPYC (family 26, model 2)"
  // Sorted, and named as Clang names them ("avx2", "avx512f", "sse4.2"). It lists only what both the
  // processor and the operating system support, so a build that enables these and no others runs here.
  std::vector<std::string> features;
  std::int64_t l1_bytes = 32 << 10;  // data cache, of one core
  std::int64_t l2_bytes = 1 << 20;
  std::int64_t l3_bytes = 32 << 20;  // of one cache, which cores share

  bool has(std::string_view feature) const;
};

// $AUTOTUNE_DISABLE_CPU_FEATURES, a list split by commas, hides x86 features, and all that need them.
const CpuInfo& host_cpu();

// The sorted features of "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4" or "aarch64".
std::optional<std::vector<std::string>> cpu_level_features(std::string_view level);

// Those of `needed` that this machine lacks.
std::vector<std::string> missing_cpu_features(std::span<const std::string> needed);
// Whether that can tell of the feature on such a machine, which takes in more than a CpuInfo lists.
bool can_detect_cpu_feature(std::string_view architecture, std::string_view name);

// The whole cores that its cgroups' CPU quota gives this process: at least 1, and INT_MAX with no quota.
int quota_cores();

// The cores that this process may use: its affinity mask, capped by its cgroups' CPU quota. At least 1.
int usable_cores();

}  // namespace autotune
