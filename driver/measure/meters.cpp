#include "driver/measure/meters.h"

#include <dlfcn.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <memory>

#include "runtime/system/files.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

constexpr std::pair<const char*, int> kHardwareEvents[] = {{"cycles", PERF_COUNT_HW_CPU_CYCLES},
                                                           {"instructions", PERF_COUNT_HW_INSTRUCTIONS},
                                                           {"cache_misses", PERF_COUNT_HW_CACHE_MISSES},
                                                           {"branch_misses", PERF_COUNT_HW_BRANCH_MISSES}};

double number_in_file(const std::string& path) {
  return parse_number<double>(trimmed(try_read_file(path).value_or(""))).value_or(NAN);
}

}  // namespace

std::vector<std::string> meter_names() {
  std::vector<std::string> names = {"energy", "cpu_time"};
  for (const auto& [name, event] : kHardwareEvents) names.emplace_back(name);
  return names;
}

Meters::Meters(Of device, const std::string& powercap_folder) {
  if (device == Of::Gpu) {
    add_gpu();
    return;
  }
  meters_.push_back({"cpu_time", [] { return 1e3 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }});
  add_events();
  add_packages(powercap_folder);
}

void Meters::add_events() {
  for (const auto& [name, event] : kHardwareEvents) {
    perf_event_attr wanted{
        .type = PERF_TYPE_HARDWARE, .size = sizeof(perf_event_attr), .config = static_cast<__u64>(event)};
    wanted.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    wanted.inherit = wanted.exclude_kernel = wanted.exclude_hv = 1;
    const auto file =
        static_cast<int>(syscall(SYS_perf_event_open, &wanted, 0, -1, -1, PERF_FLAG_FD_CLOEXEC));
    if (file < 0) continue;
    const std::shared_ptr<void> closer(nullptr, [file](void*) { close(file); });
    meters_.push_back({name, [file, closer] {
                         // With more events than counters, each is counted only for a share of the time.
                         struct {
                           std::uint64_t count, enabled, running;
                         } read_out{};
                         if (read(file, &read_out, sizeof read_out) <= 0 || read_out.running == 0) return 0.0;
                         return static_cast<double>(read_out.count) * read_out.enabled / read_out.running;
                       }});
  }
}

void Meters::add_packages(const std::string& powercap_folder) {
  for (const std::string& zone : list_folder(powercap_folder)) {
    const std::string folder = powercap_folder + "/" + zone;
    const auto joules = [folder] { return 1e-6 * number_in_file(folder + "/energy_uj"); };
    if (!zone.starts_with("intel-rapl:") ||
        !try_read_file(folder + "/name").value_or("").starts_with("package") || std::isnan(joules()))
      continue;
    meters_.push_back({"energy", joules, 1e-6 * number_in_file(folder + "/max_energy_range_uj"),
                       kShortestCpuEnergySeconds});
  }
}

// NVML numbers GPUs otherwise than CUDA may, so it is asked only where there is one.
void Meters::add_gpu() {
  void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return;
  const auto start = reinterpret_cast<int (*)()>(dlsym(library, "nvmlInit_v2"));
  const auto find =
      reinterpret_cast<int (*)(unsigned, void**)>(dlsym(library, "nvmlDeviceGetHandleByIndex_v2"));
  const auto spent = reinterpret_cast<int (*)(void*, unsigned long long*)>(
      dlsym(library, "nvmlDeviceGetTotalEnergyConsumption"));
  void *gpu = nullptr, *second = nullptr;
  if (start == nullptr || find == nullptr || spent == nullptr || start() != 0 || find(0, &gpu) != 0 ||
      find(1, &second) == 0)
    return;
  const auto joules = [spent, gpu] {
    unsigned long long millijoules = 0;
    return spent(gpu, &millijoules) == 0 ? 1e-3 * static_cast<double>(millijoules) : NAN;
  };
  if (!std::isnan(joules())) meters_.push_back({"energy", joules, 0, kShortestGpuEnergySeconds});
}

bool Meters::has(const std::string& name) const {
  return std::ranges::count(meters_, name, &Meter::name) > 0;
}

void Meters::start() {
  since_start_ = {};
  for (Meter& meter : meters_) meter.at_start = meter.read();
}

std::vector<Reading> Meters::stop(double calls) const {
  std::vector<Reading> readings;
  for (const Meter& meter : meters_) {
    if (since_start_.seconds() < meter.shortest_seconds) continue;
    const double counted = meter.read() - meter.at_start;
    if (readings.empty() || readings.back().name != meter.name) readings.push_back({meter.name});
    readings.back().value += (counted < 0 ? counted + meter.wraps_at : counted) / calls;
  }
  return readings;
}

}  // namespace autotune::driver
