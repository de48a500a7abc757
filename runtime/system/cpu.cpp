#include "runtime/system/cpu.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "runtime/base/error.h"
#include "runtime/system/arm_cpu.h"
#include "runtime/system/files.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace autotune {
namespace {

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

enum CpuidRegister { kEax, kEbx, kEcx, kEdx };

struct X86Feature {
  std::string_view name;
  int level;  // the first x86-64 level that has it, or 0
  unsigned leaf, subleaf;
  CpuidRegister reg;
  int bit;
  std::string_view needs;    // earlier features, split by spaces
  unsigned saved_state = 0;  // the registers that the operating system must save: bits of XCR0
};

constexpr unsigned kExtendedLeaf = 0x80000001;
constexpr X86Feature kX86Features[] = {
    {"sse", 1, 1, 0, kEdx, 25, ""},
    {"sse2", 1, 1, 0, kEdx, 26, "sse"},
    {"sse3", 2, 1, 0, kEcx, 0, "sse2"},
    {"ssse3", 2, 1, 0, kEcx, 9, "sse3"},
    {"sse4.1", 2, 1, 0, kEcx, 19, "ssse3"},
    {"sse4.2", 2, 1, 0, kEcx, 20, "sse4.1"},
    {"popcnt", 2, 1, 0, kEcx, 23, ""},
    {"cx16", 2, 1, 0, kEcx, 13, ""},
    {"sahf", 2, kExtendedLeaf, 0, kEcx, 0, ""},
    {"xsave", 3, 1, 0, kEcx, 27, ""},
    {"avx", 3, 1, 0, kEcx, 28, "sse4.2 xsave", 0x06},
    {"avx2", 3, 7, 0, kEbx, 5, "avx"},
    {"fma", 3, 1, 0, kEcx, 12, "avx"},
    {"f16c", 3, 1, 0, kEcx, 29, "avx"},
    {"bmi", 3, 7, 0, kEbx, 3, ""},
    {"bmi2", 3, 7, 0, kEbx, 8, ""},
    {"lzcnt", 3, kExtendedLeaf, 0, kEcx, 5, ""},
    {"movbe", 3, 1, 0, kEcx, 22, ""},
    {"avx512f", 4, 7, 0, kEbx, 16, "avx2 fma f16c", 0xE6},
    {"avx512bw", 4, 7, 0, kEbx, 30, "avx512f"},
    {"avx512cd", 4, 7, 0, kEbx, 28, "avx512f"},
    {"avx512dq", 4, 7, 0, kEbx, 17, "avx512f"},
    {"avx512vl", 4, 7, 0, kEbx, 31, "avx512f"},
    {"avxvnni", 0, 7, 1, kEax, 4, "avx2"},
    {"avx512vnni", 0, 7, 0, kEcx, 11, "avx512f"},
    {"avx512vbmi", 0, 7, 0, kEcx, 1, "avx512bw"},
    {"avx512vbmi2", 0, 7, 0, kEcx, 6, "avx512bw"},
    {"avx512bf16", 0, 7, 1, kEax, 5, "avx512bw"},
    {"avx512fp16", 0, 7, 0, kEdx, 23, "avx512bw avx512dq avx512vl"},
};

// No target has these, but a user's flags or source may add them.
constexpr X86Feature kFurtherX86Features[] = {
    {"aes", 0, 1, 0, kEcx, 25, "sse2"},
    {"pclmul", 0, 1, 0, kEcx, 1, "sse2"},
    {"rdrnd", 0, 1, 0, kEcx, 30, ""},
    {"rtm", 0, 7, 0, kEbx, 11, ""},
    {"rdseed", 0, 7, 0, kEbx, 18, ""},
    {"adx", 0, 7, 0, kEbx, 19, ""},
    {"clflushopt", 0, 7, 0, kEbx, 23, ""},
    {"clwb", 0, 7, 0, kEbx, 24, ""},
    {"sha", 0, 7, 0, kEbx, 29, "sse2"},
    {"waitpkg", 0, 7, 0, kEcx, 5, ""},
    {"gfni", 0, 7, 0, kEcx, 8, "sse2"},
    {"vaes", 0, 7, 0, kEcx, 9, "avx2 aes"},
    {"vpclmulqdq", 0, 7, 0, kEcx, 10, "avx pclmul"},
    {"movdiri", 0, 7, 0, kEcx, 27, ""},
    {"movdir64b", 0, 7, 0, kEcx, 28, ""},
    {"serialize", 0, 7, 0, kEdx, 14, ""},
    {"sse4a", 0, kExtendedLeaf, 0, kEcx, 6, "sse3"},
    {"fma4", 0, kExtendedLeaf, 0, kEcx, 16, "avx sse4a"},
    {"xop", 0, kExtendedLeaf, 0, kEcx, 11, "fma4"},
    {"tbm", 0, kExtendedLeaf, 0, kEcx, 21, ""},
    {"sha512", 0, 7, 1, kEax, 0, "avx2"},
    {"sm3", 0, 7, 1, kEax, 1, "avx"},
    {"sm4", 0, 7, 1, kEax, 2, "avx2"},
    {"avxifma", 0, 7, 1, kEax, 23, "avx2"},
    {"avxvnniint8", 0, 7, 1, kEdx, 4, "avx2"},
    {"avxneconvert", 0, 7, 1, kEdx, 5, "avx2"},
    {"avxvnniint16", 0, 7, 1, kEdx, 10, "avx2"},
    {"avx512ifma", 0, 7, 0, kEbx, 21, "avx512f"},
    {"avx512bitalg", 0, 7, 0, kEcx, 12, "avx512bw"},
    {"avx512vpopcntdq", 0, 7, 0, kEcx, 14, "avx512f"},
    {"avx512vp2intersect", 0, 7, 0, kEdx, 8, "avx512f"},
    {"amx-tile", 0, 7, 0, kEdx, 24, "", 0x60000},
    {"amx-bf16", 0, 7, 0, kEdx, 22, "amx-tile"},
    {"amx-int8", 0, 7, 0, kEdx, 25, "amx-tile"},
    {"amx-fp16", 0, 7, 1, kEax, 21, "amx-tile"},
    {"amx-complex", 0, 7, 1, kEdx, 8, "amx-tile"},
    {"egpr", 0, 7, 1, kEdx, 21, "", 0x80000},
};

#ifdef __x86_64__

// Zeros for a leaf that the processor lacks. Under a hypervisor each query traps, so each is made once.
class Cpuid {
 public:
  std::array<unsigned, 4> operator()(unsigned leaf, unsigned subleaf = 0) {
    for (const Answer& answer : answers_) {
      if (answer.leaf == leaf && answer.subleaf == subleaf) return answer.registers;
    }
    std::array<unsigned, 4> r{};
    const unsigned first_leaf = leaf & 0x80000000;
    if (leaf == first_leaf || leaf <= (*this)(first_leaf)[kEax]) {
      __cpuid_count(leaf, subleaf, r[kEax], r[kEbx], r[kEcx], r[kEdx]);
    }
    answers_.push_back({leaf, subleaf, r});
    return r;
  }

 private:
  struct Answer {
    unsigned leaf, subleaf;
    std::array<unsigned, 4> registers;
  };
  std::vector<Answer> answers_;
};

// Adds those of the table that the processor has to `found`.
std::vector<std::string> x86_features(Cpuid& cpuid, std::span<const X86Feature> table,
                                      std::vector<std::string> found) {
  unsigned saved_state = 0;
  if (((cpuid(1)[kEcx] >> 27) & 1) != 0) asm("xgetbv" : "=a"(saved_state) : "c"(0) : "edx");
  const char* setting = std::getenv("AUTOTUNE_DISABLE_CPU_FEATURES");
  const auto hidden = split_at(setting != nullptr ? setting : "", ',');

  const auto is_found = [&](std::string_view name) {
    return std::count(found.begin(), found.end(), name) > 0;
  };
  for (const X86Feature& feature : table) {
    const auto needs = split_at(feature.needs, ' ');
    if (((cpuid(feature.leaf, feature.subleaf)[feature.reg] >> feature.bit) & 1) != 0 &&
        (saved_state & feature.saved_state) == feature.saved_state &&
        std::all_of(needs.begin(), needs.end(), is_found) &&
        std::count(hidden.begin(), hidden.end(), feature.name) == 0) {
      found.emplace_back(feature.name);
    }
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::string x86_model(Cpuid& cpuid) {
  char brand[49] = {};
  for (unsigned i = 0; i < 3; ++i) std::memcpy(brand + 16 * i, cpuid(0x80000002 + i).data(), 16);
  std::string name;
  for (const std::string_view word : split_at(brand, ' ')) name.append(word).append(" ");
  const unsigned version = cpuid(1)[kEax];
  const unsigned family = ((version >> 8) & 0xF) + ((version >> 20) & 0xFF);
  const unsigned model = ((version >> 4) & 0xF) | ((version >> 12) & 0xF0);
  return fmt::format("{}(family {}, model {})", name, family, model);
}

void read_x86_caches(Cpuid& cpuid, CpuInfo& cpu) {
  // Intel and AMD use one layout, in different leaves.
  const unsigned leaf = (cpuid(4)[kEax] & 0x1F) != 0 ? 4 : 0x8000001D;
  for (unsigned index = 0; index < 8; ++index) {
    const auto r = cpuid(leaf, index);
    const unsigned kind = r[kEax] & 0x1F, level = (r[kEax] >> 5) & 7;
    if (kind == 0) break;
    if (kind == 2) continue;  // instructions
    const std::int64_t bytes = std::int64_t{(r[kEbx] >> 22) + 1} * (((r[kEbx] >> 12) & 0x3FF) + 1) *
                               ((r[kEbx] & 0xFFF) + 1) * (std::int64_t{r[kEcx]} + 1);
    if (level == 1) cpu.l1_bytes = bytes;
    if (level == 2) cpu.l2_bytes = bytes;
    if (level == 3) cpu.l3_bytes = bytes;
  }
}

CpuInfo detect_cpu() {
  Cpuid cpuid;
  CpuInfo cpu{"x86-64", x86_model(cpuid), x86_features(cpuid, kX86Features, {})};
  read_x86_caches(cpuid, cpu);
  return cpu;
}

std::vector<std::string> detect_all_features() {
  Cpuid cpuid;
  return x86_features(cpuid, kFurtherX86Features, host_cpu().features);
}

#elif defined(__aarch64__)

CpuInfo detect_cpu() { return detect_arm_cpu(); }
std::vector<std::string> detect_all_features() { return detect_arm_features(); }

#else

CpuInfo detect_cpu() { return {"unknown", "unknown"}; }
std::vector<std::string> detect_all_features() { return {}; }

#endif

// The whole cores that a quota allows; 0 if there is none. `text` is "QUOTA PERIOD".
int cores_of_quota(const std::string& text) {
  char* rest = nullptr;
  const long long quota = std::strtoll(text.c_str(), &rest, 10);
  const long long period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return 0;
  // Rounded down: a thread that is throttled holds up all the others.
  return static_cast<int>(std::clamp<long long>(quota / period, 1, std::numeric_limits<int>::max()));
}

int cgroup_cores() {
  int least = std::numeric_limits<int>::max();
  const auto read = [](const std::string& path) { return try_read_file(path).value_or(""); };
  const std::string groups = read("/proc/self/cgroup");
  for (const std::string_view line : split_at(groups, '\n')) {  // "ID:CONTROLLERS:PATH"
    const std::size_t first = line.find(':'), second = line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const auto controllers = split_at(line.substr(first + 1, second - first - 1), ',');
    const bool unified = controllers.empty();
    if (!unified && std::count(controllers.begin(), controllers.end(), "cpu") == 0) continue;
    // Every ancestor's quota binds too.
    for (std::string group(line.substr(second + 1));; group.erase(group.rfind('/'))) {
      const std::string folder = (unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu") + group;
      const int cores = cores_of_quota(unified ? read(folder + "/cpu.max")
                                               : read(folder + "/cpu.cfs_quota_us") + " " +
                                                     read(folder + "/cpu.cfs_period_us"));
      if (cores > 0) least = std::min(least, cores);
      if (group.find('/') == std::string::npos) break;
    }
  }
  return least;
}

}  // namespace

bool CpuInfo::has(std::string_view feature) const {
  return std::binary_search(features.begin(), features.end(), feature);
}

const CpuInfo& host_cpu() {
  static const CpuInfo cpu = detect_cpu();
  return cpu;
}

std::optional<std::vector<std::string>> cpu_level_features(std::string_view level) {
  if (level == "aarch64") return std::vector{std::string(kNeon)};
  constexpr std::array<std::string_view, 4> kLevels = {"x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};
  const auto number = std::find(kLevels.begin(), kLevels.end(), level) - kLevels.begin() + 1;
  if (number > std::ssize(kLevels)) return std::nullopt;
  std::vector<std::string> features;
  for (const X86Feature& feature : kX86Features) {
    if (feature.level != 0 && feature.level <= number) features.emplace_back(feature.name);
  }
  std::sort(features.begin(), features.end());
  return features;
}

std::vector<std::string> missing_cpu_features(std::span<const std::string> needed) {
  std::vector<std::string> missing;
  for (const std::string& feature : needed) {
    if (host_cpu().has(feature)) continue;
    static const std::vector<std::string> all = detect_all_features();
    if (!std::binary_search(all.begin(), all.end(), feature)) missing.push_back(feature);
  }
  return missing;
}

bool can_detect_cpu_feature(std::string_view architecture, std::string_view name) {
  if (architecture == "aarch64") return is_arm_feature(name);
  const auto is_it = [&](const X86Feature& feature) { return feature.name == name; };
  return architecture == "x86-64" &&
         (std::ranges::any_of(kX86Features, is_it) || std::ranges::any_of(kFurtherX86Features, is_it));
}

int quota_cores() {
  static const int quota = cgroup_cores();
  return quota;
}

int usable_cores() {
  std::array<cpu_set_t, 8> mask{};  // room for 8,192 processors
  const int cores = sched_getaffinity(0, sizeof mask, mask.data()) == 0
                        ? CPU_COUNT_S(sizeof mask, mask.data())
                        : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, std::min(cores, quota_cores()));
}

}  // namespace autotune
