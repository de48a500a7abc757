#include "driver/toolchain/target.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "driver/toolchain/cpu/cpu_toolchain.h"
#include "driver/toolchain/cuda/cuda_toolchain.h"
#include "driver/toolchain/opencl/opencl_toolchain.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver {

std::span<const TargetKind* const> target_kinds() {
  static constexpr std::array kKinds = {&kCpuTargets, &kCudaTargets, &kOpenClTargets};
  return kKinds;
}

const TargetKind& target_kind(std::string_view name) {
  const auto kinds = target_kinds();
  const auto found =
      std::ranges::find(kinds, ascii_lower(name.substr(0, name.find(':'))), &TargetKind::device);
  if (found == kinds.end()) refuse_target(name);
  return **found;
}

void refuse_target(std::string_view name) {
  std::vector<std::string_view> examples;
  for (const TargetKind* kind : target_kinds()) examples.push_back(kind->examples);
  bad_input("unknown target {}: use {}", quote_name(name), fmt::join(examples, ", "));
}

Target parse_target(std::string_view name) {
  std::string spelt = name.empty() ? "cpu" : ascii_lower(name);
  std::ranges::replace(spelt, '_', '-');
  return target_kind(name.empty() ? "cpu" : name).parse(spelt);
}

bool runs_here(const Target& target) {
  try {
    require_runnable(target);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::string target_pattern(std::string_view name) {
  const std::string_view device = target_kind(name).device;
  return ascii_lower(name) == device ? std::string(device) : parse_target(name).name;
}

bool matches_target(std::string_view pattern, std::string_view target) {
  return target == pattern || (pattern != "cpu" && target.substr(0, target.find(':')) == pattern);
}

std::vector<std::int64_t> FloorWork::vectors(int vector_bytes) const {
  std::vector<std::int64_t> counts = bytes;
  for (std::int64_t& count : counts) count = (count + vector_bytes - 1) / vector_bytes;
  return counts;
}

}  // namespace autotune::driver
