#include "driver/target.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "codegen/graph/names.h"
#include "driver/cuda/cuda_target.h"
#include "runtime/base/error.h"
#include "runtime/system/cpu.h"

namespace autotune::driver {
namespace {

void describe_vectors(Target& target) {
  const auto has = [&](std::string_view feature) { return std::ranges::count(target.features, feature) > 0; };
  if (target.architecture != "x86-64") {
    target.cpu.has_fma = target.architecture == "aarch64";
    target.cpu.vector_registers = target.architecture == "aarch64" ? 32 : 16;
    return;
  }
  const bool avx512 = has("avx512f") && has("avx512bw") && has("avx512dq") && has("avx512vl");
  target.cpu.vector_bytes = avx512 ? 64 : has("avx2") ? 32 : 16;
  target.cpu.vector_registers = avx512 ? 32 : 16;
  target.cpu.has_fma = has("fma");
  target.cpu.has_bf16_dot = avx512 && has("avx512bf16");

  // Naming each feature, where -march=native would not, makes the manifest's list the whole truth.
  target.compiler_flags.emplace_back("-march=x86-64");
  for (const std::string& feature : target.features) target.compiler_flags.push_back("-m" + feature);
  target.compiler_flags.emplace_back(target.name == "cpu" ? "-mtune=native" : "-mtune=generic");
  if (avx512) target.compiler_flags.emplace_back("-mprefer-vector-width=512");
}

}  // namespace

Target parse_target(std::string_view name) {
  const CpuInfo& host = host_cpu();
  Target target{
      .name = std::string(name), .device = "cpu", .architecture = host.architecture, .model = host.model};
  for (char& letter : target.name)
    letter = letter == '_' ? '-' : std::tolower(static_cast<unsigned char>(letter));

  if (target.name.empty() || target.name == "cpu" || target.name == "cpu:native") {
    target.name = "cpu";
    target.features = host.features;
    target.cpu.l1_bytes = host.l1_bytes;
    target.cpu.l2_bytes = host.l2_bytes;
    target.cpu.l3_bytes = host.l3_bytes;
  } else if (target.name == "cuda" || target.name.starts_with("cuda:")) {
    return parse_cuda_target(target.name);
  } else if (auto features =
                 target.name.starts_with("cpu:") ? cpu_level_features(target.name.substr(4)) : std::nullopt) {
    if (host.architecture != "x86-64") {
      fail(ErrorKind::Unavailable, "cannot build for {} on an {} machine", target.name, host.architecture);
    }
    target.features = std::move(*features);
  } else {
    bad_input(
        "unknown target {}: use cpu, cpu:x86-64, cpu:x86-64-v2, cpu:x86-64-v3, cpu:x86-64-v4, cuda or "
        "cuda:sm_90",
        codegen::quote_name(name));
  }
  describe_vectors(target);
  return target;
}

void require_runnable(const Target& target) {
  if (target.is_cuda()) return require_gpu_for(target);
  const std::vector<std::string> missing = missing_cpu_features(target.features);
  if (!missing.empty()) {
    fail(ErrorKind::Unavailable, "this machine cannot run {} code: it lacks {}", target.name,
         fmt::join(missing, ", "));
  }
}

}  // namespace autotune::driver
