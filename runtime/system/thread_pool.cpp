#include "runtime/system/thread_pool.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "runtime/system/clock.h"
#include "runtime/system/core_wait.h"
#include "runtime/system/cpu.h"
#include "runtime/system/team_limit.h"

namespace autotune {
namespace {

// GCC's entry points, which LLVM's and Intel's runtimes offer too. They are looked up rather than linked, so
// that a process never gets a second runtime, and its spinning threads, on our account.
struct OpenMp {
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*thread_number)() = nullptr;
  int (*team_size)() = nullptr;
  int (*default_team_size)() = nullptr;
  int (*processors)() = nullptr;
  int (*release_threads)(int kind) = nullptr;
  bool from_host = false;
};

template <typename Function>
bool find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

OpenMp open_mp_in(void* library, bool from_host) {
  OpenMp omp{.from_host = from_host};
  find_function(library, "omp_pause_resource_all", omp.release_threads);
  const bool whole = find_function(library, "GOMP_parallel", omp.parallel) &&
                     find_function(library, "omp_get_thread_num", omp.thread_number) &&
                     find_function(library, "omp_get_num_threads", omp.team_size) &&
                     find_function(library, "omp_get_num_procs", omp.processors) &&
                     find_function(library, "omp_get_max_threads", omp.default_team_size);
  return whole ? omp : OpenMp{};
}

OpenMp find_open_mp() {
  if (const OpenMp global = open_mp_in(RTLD_DEFAULT, true); global.parallel != nullptr) return global;
  for (const int flags : {RTLD_NOLOAD, 0}) {
    for (const char* name : {"libgomp.so.1", "libomp.so.5", "libomp.so"}) {
      if (void* library = dlopen(name, RTLD_NOW | flags)) return open_mp_in(library, flags == RTLD_NOLOAD);
    }
  }
  return {};
}

std::atomic<const OpenMp*> open_mp_in_use = nullptr;

const OpenMp& open_mp() {
  static const OpenMp omp = find_open_mp();
  if (open_mp_in_use.load(std::memory_order_relaxed) == nullptr) open_mp_in_use = &omp;
  return omp;
}

// The child of a fork has only the forking thread, but libgomp would wait for that thread's team. So the team
// ends before the fork, and each process starts another when it next needs one. The host may have started the
// team before our first call, which is why the handler is registered when the library loads.
void end_team_before_fork() {
  constexpr int kSoftPause = 1;
  const OpenMp* in_use = open_mp_in_use;
  const OpenMp omp = in_use != nullptr ? *in_use : open_mp_in(RTLD_DEFAULT, true);
  if (omp.release_threads != nullptr) omp.release_threads(kSoftPause);
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(end_team_before_fork, nullptr, nullptr);

struct alignas(64) ParallelJob {
  int (*thread_number)();
  int (*team_size)();
  AutotuneTask task;
  void* closure;
  int count;
  int threads;
  std::atomic<float>* lacking;  // null unless the threads are polled
};

void run_share(void* data) {
  const ParallelJob job = *static_cast<const ParallelJob*>(data);
  const int step = std::min(job.threads, job.team_size());  // a nested or limited team is smaller than asked
  const int first = job.thread_number();
  for (std::int64_t index = first; first < step && index < job.count; index += step) {
    job.task(job.closure, static_cast<autotune_i32>(index));
  }
  if (job.lacking != nullptr) job.lacking->fetch_add(waiting_share_since_last_asked());
}

// A thread with no core of its own runs only once a spinning one is preempted, milliseconds later. OpenMP
// spins less when it knows that it has too many threads, but it sees no quota, and no later change of
// affinity. Its count of processors, unlike the caller's mask, stays right when it has pinned the caller to
// one core.
int cores_for_team(const OpenMp& omp) {
  constexpr unsigned kCallsBetweenLooks = 64;  // a look is a system call
  thread_local unsigned calls = 0;
  thread_local int cores = 1;
  if (calls++ % kCallsBetweenLooks == 0) cores = std::clamp(omp.processors(), 1, quota_cores());
  return cores;
}

// Linux often starts a thread on its creator's core, where libgomp then spins for milliseconds, waiting for
// it. It does not spin while it has more threads than cores, so the team starts with one too many. The next
// parallel loop ends that one, and wakes the others on idle cores.
void start_full_team(const OpenMp& omp, int team) {
  omp.parallel([](void*) {}, nullptr, team + 1, 0);
}

template <TeamSize kSize>
void parallel_for(void* pool, autotune_i32 count, AutotuneTask task, void* closure) {
  thread_local TeamLimit limit;
  thread_local int team_of_caller = 0;
  const int threads = static_cast<int>(reinterpret_cast<std::intptr_t>(pool));
  const bool is_shared = count > 1 && threads > 1 && open_mp().parallel != nullptr;
  const bool may_shrink = is_shared && kSize == TeamSize::Adaptive;
  const std::int64_t now = may_shrink ? coarse_now_ns() : 0;
  const int cores = is_shared ? std::min(cores_for_team(open_mp()), limit.at(now)) : 1;
  if (cores == 1) {
    for (autotune_i32 index = 0; index < count; ++index) task(closure, index);
    return;
  }
  // libgomp ends the threads that a smaller team leaves out, and would start them again for the next larger
  // one. So the team keeps its size, and the threads that have no task return at once.
  const OpenMp& omp = open_mp();
  const bool is_first = team_of_caller == 0;
  const int team = team_of_caller =
      std::min(cores, std::max(threads, omp.from_host ? omp.default_team_size() : team_of_caller));
  if (is_first && !omp.from_host && team == omp.processors()) start_full_team(omp, team);
  std::atomic<float> lacking = 0;
  const bool polls = may_shrink && limit.wants_poll(now);
  ParallelJob job{omp.thread_number,         omp.team_size, task, closure, count, threads,
                  polls ? &lacking : nullptr};
  omp.parallel(run_share, &job, team, 0);
  if (polls) limit.note_poll(coarse_now_ns(), team, lacking);
}

}  // namespace

AutotuneKernelContext cpu_context(int threads, TeamSize size) {
  return {size == TeamSize::Fixed ? parallel_for<TeamSize::Fixed> : parallel_for<TeamSize::Adaptive>,
          reinterpret_cast<void*>(static_cast<std::intptr_t>(threads)), nullptr, nullptr};
}

const char* thread_runtime_path() {
  Dl_info info{};
  if (open_mp().parallel == nullptr || dladdr(reinterpret_cast<void*>(open_mp().parallel), &info) == 0) {
    return nullptr;
  }
  return info.dli_fname;
}

}  // namespace autotune
