#include "driver/workers/core_watch.h"

#include "runtime/system/clock.h"
#include "runtime/system/cpu.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

constexpr double kMostWaitingShare = 0.15;
constexpr std::int64_t kWakingNs = 150'000;  // what a thread may wait on an idle machine

std::map<std::string, CoreTimes> times_of_threads() {
  std::map<std::string, CoreTimes> threads;
  for (const std::string& id : list_folder("/proc/self/task"))
    threads[id] = read_core_times(("/proc/self/task/" + id + "/schedstat").c_str());
  return threads;
}

}  // namespace

CoreWatch::CoreWatch() : threads_(times_of_threads()), start_ns_(now_ns()) {}

bool CoreWatch::were_lost() const {
  const auto allowed_ns = kWakingNs + kMostWaitingShare * static_cast<double>(now_ns() - start_ns_);
  int busy = 0;
  bool has_waited = false;
  for (const auto& [id, now] : times_of_threads()) {
    const CoreTimes before = threads_.contains(id) ? threads_.at(id) : CoreTimes();
    busy += now.running_ns > before.running_ns || now.waiting_ns > before.waiting_ns;
    has_waited |= static_cast<double>(now.waiting_ns - before.waiting_ns) > allowed_ns;
  }
  // More threads than cores wait for each other, and that is part of the kernel's time.
  return has_waited && busy <= usable_cores();
}

}  // namespace autotune::driver
