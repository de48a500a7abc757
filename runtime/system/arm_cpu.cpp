#include "runtime/system/arm_cpu.h"

#include <sys/auxv.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/base/error.h"
#include "runtime/system/files.h"

namespace autotune {
namespace {

struct ArmFeature {
  char name[11];
  unsigned char bit;  // of AT_HWCAP, or from 64 on of AT_HWCAP2
};

// No target has more than NEON, but a user's flags may add the others.
constexpr ArmFeature kArmFeatures[] = {
    {"aes", 3},      {"bf16", 64 + 14}, {"complxnum", 14}, {"crc", 7},       {"dotprod", 20},
    {"fp16fml", 23}, {"fullfp16", 10},  {"i8mm", 64 + 13}, {"jsconv", 13},   {"lse", 8},
    {"neon", 1},     {"rcpc", 15},      {"rdm", 12},       {"sha2", 6},      {"sha3", 17},
    {"sm4", 19},     {"sme", 64 + 23},  {"sve", 22},       {"sve2", 64 + 1},
};

#ifdef __aarch64__

std::string arm_model() {
  if ((getauxval(AT_HWCAP) & HWCAP_CPUID) == 0) return "aarch64";
  // Always the first core's, since a machine may have several kinds, and a build's id holds the model.
  const std::string text =
      try_read_file("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1").value_or("");
  const unsigned long id = std::strtoul(text.c_str(), nullptr, 16);
  if (id == 0) return "aarch64";
  return fmt::format("aarch64 (implementer {:#x}, part {:#x})", (id >> 24) & 0xFF, (id >> 4) & 0xFFF);
}

// A program may not read the registers that describe the caches. Some firmware tells Linux nothing of them.
void read_arm_caches(CpuInfo& cpu) {
  for (int index = 0; index < 8; ++index) {
    const auto read = [&](std::string_view name) {
      return try_read_file(fmt::format("/sys/devices/system/cpu/cpu0/cache/index{}/{}", index, name))
          .value_or("");
    };
    const std::string level = read("level");
    if (level.empty()) break;
    const std::int64_t bytes = std::strtoll(read("size").c_str(), nullptr, 10) << 10;  // "64K"
    if (bytes <= 0 || read("type").starts_with("Instruction")) continue;
    if (level[0] == '1') cpu.l1_bytes = bytes;
    if (level[0] == '2') cpu.l2_bytes = bytes;
    if (level[0] == '3') cpu.l3_bytes = bytes;
  }
}

#endif

}  // namespace

bool is_arm_feature(std::string_view name) {
  return std::ranges::any_of(kArmFeatures, [&](const ArmFeature& feature) { return feature.name == name; });
}

#ifdef __aarch64__

std::vector<std::string> detect_arm_features() {
  std::vector<std::string> found;
  for (const ArmFeature& feature : kArmFeatures) {
    if (((getauxval(feature.bit < 64 ? AT_HWCAP : AT_HWCAP2) >> feature.bit % 64) & 1) != 0)
      found.emplace_back(feature.name);
  }
  std::sort(found.begin(), found.end());
  return found;
}

CpuInfo detect_arm_cpu() {
  CpuInfo cpu{"aarch64", arm_model(), {std::string(kNeon)}};
  read_arm_caches(cpu);
  return cpu;
}

#endif

}  // namespace autotune
