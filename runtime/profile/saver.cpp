#include "runtime/profile/saver.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <ctime>

#include "runtime/profile/recording.h"
#include "runtime/system/clock.h"
#include "runtime/system/imports.h"

namespace autotune::profile {
namespace {

constexpr std::int64_t kSecondNs = 1'000'000'000;
constexpr std::int64_t kShortestRestNs = kSecondNs / 4;
constexpr std::int64_t kRestOverSavingTime = 20;
// The thread that the signal stopped may have a lock that saving needs, such as the allocator's.
constexpr int kLongestLastSaveSeconds = 5;

// The handler reads these, so they are plain atomics, with nothing to construct or destroy.
std::atomic<Save> save_profile = nullptr;
std::array<std::atomic<int>, 2> mutex_owners;
std::atomic<bool> is_wanted = false, is_running = false, is_hidden_from_host = false,
                  gave_signal_back = false;
std::atomic<int> saver_thread = 0;
std::atomic<pid_t> saving_process = 0;  // whose `wake_up` and `last_resort` these are
std::atomic<int> last_saves_asked = 0, last_saves_done = 0;
std::atomic<std::int64_t> end_by_ns = 0;  // not 0 once the process is to end
sem_t wake_up;
timer_t last_resort;
bool has_last_resort = false;

bool holds_a_mutex(int thread) {
  return std::ranges::any_of(mutex_owners, [&](const auto& owner) { return owner == thread; });
}

void wait_for_last_save(std::int64_t until_ns) {
  while (is_running && last_saves_done < last_saves_asked && now_ns() < until_ns) poll(nullptr, 0, 1);
}

void end_by_sigterm() {
  std::signal(SIGTERM, SIG_DFL);
  sigset_t only{};
  sigemptyset(&only);
  sigaddset(&only, SIGTERM);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  raise(SIGTERM);
}

void end_once_saved() {
  wait_for_last_save(end_by_ns);
  end_by_sigterm();
}

sighandler_t sigterm_handler() {
  struct sigaction installed{};
  sigaction(SIGTERM, nullptr, &installed);
  return installed.sa_handler;
}

void on_sigterm(int /*number*/) {
  const int error = errno;
  // Otherwise another handler has passed the signal on, and that one decides what follows.
  const sighandler_t installed = sigterm_handler();
  const bool ends = installed == on_sigterm || (installed == SIG_DFL && gave_signal_back);
  const std::int64_t limit = now_ns() + kLongestLastSaveSeconds * kSecondNs;
  if (saving_process != getpid()) {
    if (ends) end_by_sigterm();
    return;
  }
  std::int64_t unset = 0;
  const bool is_first = ends && end_by_ns.compare_exchange_strong(unset, limit);
  if (is_first || !ends) {
    ++last_saves_asked;
    sem_post(&wake_up);
  }
  if (!holds_a_mutex(gettid()) || (ends && now_ns() >= end_by_ns)) {
    ends ? end_once_saved() : wait_for_last_save(limit);
  } else if (is_first && has_last_resort) {
    const itimerspec once{.it_value = {kLongestLastSaveSeconds, 0}};
    timer_settime(last_resort, 0, &once, nullptr);
  }
  errno = error;
}

void replace_sigterm_handler(sighandler_t expected, sighandler_t wanted) {
  if (sigterm_handler() != expected) return;
  struct sigaction action{}, replaced{};
  action.sa_handler = wanted;
  action.sa_flags = SA_RESTART | SA_ONSTACK;
  gave_signal_back = wanted == SIG_DFL;
  sigaction(SIGTERM, &action, &replaced);
  if (replaced.sa_handler == expected) return;
  gave_signal_back = false;
  sigaction(SIGTERM, &replaced, nullptr);  // another thread was quicker
}

// A program that installs a handler later may act on the one that it finds, so that must be the default.
bool may_catch_sigterm() {
  if (getpid() == 1) return false;  // the first process of a container ignores what it does not handle
  return is_hidden_from_host || !is_imported_by_others({"sigaction", "signal", "__sysv_signal", "sysv_signal",
                                                        "bsd_signal", "ssignal", "sigset"});
}

void rest_until(std::int64_t time_ns) {
  const timespec until{time_ns / kSecondNs, time_ns % kSecondNs};
  while (last_saves_done == last_saves_asked && now_ns() < time_ns)
    sem_clockwait(&wake_up, CLOCK_MONOTONIC, &until);
}

void catch_sigterm() {
  if (sigterm_handler() == SIG_DFL && may_catch_sigterm()) replace_sigterm_handler(SIG_DFL, on_sigterm);
}

void* save_until_idle(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "autotune-saver");
  for (std::int64_t rest_ns = kShortestRestNs;;) {
    saver_thread = thread_id();
    rest_until(now_ns() + rest_ns);
    const int asked = last_saves_asked;
    const std::int64_t start = now_ns();
    is_wanted = false;
    const bool had_news = save_profile.load()(asked != last_saves_done);
    last_saves_done = asked;
    rest_ns = std::max(kShortestRestNs, kRestOverSavingTime * (now_ns() - start));
    if (!had_news && !is_wanted) {
      replace_sigterm_handler(on_sigterm, SIG_DFL);
      saver_thread = 0;
      is_running = false;
      if (!is_wanted || is_running.exchange(true)) return nullptr;
    }
    if (end_by_ns == 0) catch_sigterm();  // a host may go back to the default at any time
  }
}

void set_up_process() {
  // The thread and the handler must outlive a dlclose.
  if (Dl_info library{}; saving_process == 0 && dladdr(reinterpret_cast<void*>(on_sigterm), &library) != 0)
    dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  sem_init(&wake_up, 0, 0);
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGTERM;
  has_last_resort = timer_create(CLOCK_MONOTONIC, &event, &last_resort) == 0;
  saving_process = getpid();
}

void start_saver() {
  if (saving_process != getpid()) set_up_process();
  // It must take no signal that is meant for the host's threads.
  sigset_t all{}, before{};
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, save_until_idle, nullptr) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!started) {
    is_running = false;
    return;
  }
  pthread_detach(thread);
  catch_sigterm();
}

}  // namespace

void keep_saving(Save save) noexcept {
  if (is_wanted) return;
  save_profile = save;
  is_wanted = true;
  if (!is_running.exchange(true)) start_saver();
}

void assume_host_cannot_see_handlers() { is_hidden_from_host = true; }

void forget_saver() noexcept {
  is_wanted = is_running = false;
  end_by_ns = saver_thread = last_saves_asked = last_saves_done = 0;
  for (std::atomic<int>& owner : mutex_owners) owner = 0;
  replace_sigterm_handler(on_sigterm, SIG_DFL);
}

// One step takes the mutex and says who has it, since a signal may come between two.
void SaverMutex::lock() const noexcept {
  for (int owner = 0; !mutex_owners[index_].compare_exchange_strong(owner, thread_id()); owner = 0)
    mutex_owners[index_].wait(owner);
}

void SaverMutex::unlock() const noexcept {
  mutex_owners[index_] = 0;
  mutex_owners[index_].notify_all();
  if (end_by_ns != 0 && thread_id() != saver_thread && !holds_a_mutex(thread_id())) end_once_saved();
}

}  // namespace autotune::profile
