#include "driver/toolchain/cpu/cpu_toolchain.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "codegen/cpu/cpu_generator.h"
#include "runtime/base/error.h"
#include "runtime/system/cpu.h"
#include "runtime/system/environment.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

// For tests, in this CPU's instructions: the schedules of the widest CPU, and those that large ops get.
constexpr std::string_view kEmulatedTarget = "cpu:emulated-avx512";
constexpr std::string_view kTinyCachesTarget = "cpu:tiny-caches";

codegen::CpuTarget describe_cpu(const Target& target) {
  codegen::CpuTarget cpu;
  if (target.name == "cpu") {
    cpu.l1_bytes = host_cpu().l1_bytes;
    cpu.l2_bytes = host_cpu().l2_bytes;
    cpu.l3_bytes = host_cpu().l3_bytes;
  } else if (target.name == kTinyCachesTarget) {
    cpu.l1_bytes = 256;
    cpu.l2_bytes = 512;
    cpu.l3_bytes = 4096;
  }
  const auto has = [&](std::string_view feature) {
    const bool is_emulated = target.name == kEmulatedTarget && feature.starts_with("avx512");
    return (is_emulated && feature != "avx512bf16") || std::ranges::count(target.features, feature) > 0;
  };
  const bool avx512 = has("avx512f") && has("avx512bw") && has("avx512dq") && has("avx512vl");
  const bool is_arm = target.architecture == "aarch64";
  cpu.vector_bytes = avx512 ? 64 : has("avx2") ? 32 : 16;
  cpu.vector_registers = avx512 || is_arm ? 32 : 16;
  cpu.has_fma = has("fma") || is_arm;
  cpu.has_bf16_dot = avx512 && has("avx512bf16");
  const auto is_made_by = [&](std::string_view maker) {
    return target.name == "cpu" && ascii_lower(target.model).find(maker) != std::string::npos;
  };
  cpu.shuffles_beside_fma = avx512 && is_made_by("amd");
  cpu.wants_many_streams = is_made_by("intel");
  cpu.has_byte_pairs = has("ssse3");
  cpu.has_byte_dot = avx512 ? has("avx512vnni") : has("avxvnni");
  return cpu;
}

// Naming each feature, where -march=native would not, makes the manifest's list the whole truth.
Flags flags_for_cpu(const Target& target) {
  // An atomic operation would otherwise call libgcc, which kernels do not link. With x86's `char`, a source
  // means the same on both.
  if (target.architecture == "aarch64") return {"-march=armv8-a", "-mno-outline-atomics", "-fsigned-char"};
  if (target.architecture != "x86-64") return {};
  Flags flags = {"-march=x86-64"};
  for (const std::string& feature : target.features) flags.push_back("-m" + feature);
  flags.emplace_back(target.name == "cpu" ? "-mtune=native" : "-mtune=generic");
  if (describe_cpu(target).vector_bytes == 64) flags.emplace_back("-mprefer-vector-width=512");
  return flags;
}

Toolchain::Traits traits_for_cpu(const Target& target) {
  Toolchain::Traits traits{.host_flags = flags_for_cpu(target)};
  if (target.architecture == host_cpu().architecture) return traits;
  traits.foreign_triple = target.architecture == "aarch64" ? "aarch64-linux-gnu" : "x86_64-linux-gnu";
  traits.host_flags.push_back("--target=" + traits.foreign_triple);
  traits.emulated_worker = environment_path("AUTOTUNE_EMULATED_WORKER");
  return traits;
}

class CpuToolchain final : public Toolchain {
 public:
  explicit CpuToolchain(const Target& target)
      : Toolchain(traits_for_cpu(target)),
        name_(target.name),
        architecture_(target.architecture),
        features_(target.features),
        cpu_(describe_cpu(target)) {}

  void require_runnable() const override {
    if (architecture_ != host_cpu().architecture) {
      fail(ErrorKind::Unavailable,
           "this machine cannot run {} code: it is {}; `autotune compile` and `autotune export` can still "
           "build for it",
           name_, host_cpu().architecture);
    }
    if (const std::vector<std::string> missing = missing_cpu_features(features_); !missing.empty())
      fail(ErrorKind::Unavailable, "this machine cannot run {} code: it lacks {}", name_,
           fmt::join(missing, ", "));
  }

  std::unique_ptr<codegen::Generator> generator(const codegen::Graph& graph,
                                                codegen::GeneratorOptions options) const override {
    return codegen::make_cpu_generator(graph, cpu_, std::move(options));
  }

  FloorSources floor(const FloorWork& work) const override { return cpu_floor(work, cpu_.vector_bytes); }

 private:
  std::string name_;
  std::string architecture_;
  std::vector<std::string> features_;
  codegen::CpuTarget cpu_;
};

Target parse_cpu_target(const std::string& name) {
  const CpuInfo& host = host_cpu();
  Target target{"cpu", "cpu", host.architecture, host.features, host.model};
  if (name == kEmulatedTarget || name == kTinyCachesTarget) {
    target.name = name;
  } else if (name != "cpu" && name != "cpu:native") {
    const std::string level = name.substr(name.find(':') + 1);
    const auto features = cpu_level_features(level);
    if (!features) refuse_target(name);
    target.name = name;
    target.architecture = level == "aarch64" ? "aarch64" : "x86-64";
    if (target.architecture != host.architecture) target.model.clear();
    target.features = *features;
  }
  target.toolchain = std::make_shared<CpuToolchain>(target);
  return target;
}

std::vector<Diagnosis> diagnose_cpu() {
  const Target target = parse_cpu_target("cpu");
  return {{"cpu", true,
           fmt::format("{}, {} usable cores, {}-bit vectors; {}", target.model, usable_cores(),
                       describe_cpu(target).vector_bytes * 8, fmt::join(target.features, " "))}};
}

}  // namespace

const TargetKind kCpuTargets = {"cpu", "C++",
                                "cpu, cpu:x86-64, cpu:x86-64-v2, cpu:x86-64-v3, cpu:x86-64-v4, cpu:aarch64",
                                parse_cpu_target, diagnose_cpu};

}  // namespace autotune::driver
