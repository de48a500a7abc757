#include "runtime/system/saver.h"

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

#include "runtime/system/clock.h"

namespace autotune {
namespace {

constexpr std::int64_t kSecondNs = 1'000'000'000;
constexpr std::int64_t kRestOverSavingTime = 20;
// The thread that the signal stopped may have a lock that saving needs, such as the allocator's.
constexpr int kLongestLastSaveSeconds = 5;

// The handler reads these, so they are plain atomics, with nothing to construct or destroy.
std::array<std::atomic<Save>, 2> saves;
std::array<std::atomic<int>, 3> mutex_owners;
std::atomic<bool> is_wanted = false, is_running = false;
std::atomic<int> saver_thread = 0;
std::atomic<pid_t> saving_process = 0;  // whose `wake_up` and `last_resort` these are
std::atomic<int> last_saves_asked = 0, last_saves_done = 0;
std::atomic<std::int64_t> end_by_ns = 0;  // not 0 once the process is to end
sem_t wake_up;
timer_t last_resort;
bool has_last_resort = false;

// Never 0. A handler may not read a thread-local variable.
int this_thread_number() { return static_cast<int>(static_cast<std::uintptr_t>(pthread_self()) >> 8 | 1); }

bool holds_a_mutex() {
  return std::ranges::any_of(mutex_owners, [](const auto& owner) { return owner == this_thread_number(); });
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

void on_sigterm(int /*number*/) {
  const int error = errno;
  struct sigaction installed{};
  sigaction(SIGTERM, nullptr, &installed);
  // Otherwise the host's own handler has passed the signal on, and the host decides what follows.
  const bool ends = installed.sa_handler == on_sigterm;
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
  if (!holds_a_mutex() || (ends && now_ns() >= end_by_ns)) {
    ends ? end_once_saved() : wait_for_last_save(limit);
  } else if (is_first && has_last_resort) {
    const itimerspec once{.it_value = {kLongestLastSaveSeconds, 0}};
    timer_settime(last_resort, 0, &once, nullptr);
  }
  errno = error;
}

// A host may go back to the default at any time, so this is done again and again.
void catch_sigterm_if_default() {
  struct sigaction action{};
  // The first process of a container ignores a signal that it has no handler for.
  if (getpid() == 1 || sigaction(SIGTERM, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action = {};
  action.sa_handler = on_sigterm;
  action.sa_flags = SA_RESTART | SA_ONSTACK;
  struct sigaction replaced{};
  sigaction(SIGTERM, &action, &replaced);
  if (replaced.sa_handler != SIG_DFL) sigaction(SIGTERM, &replaced, nullptr);  // another thread was quicker
}

void rest_until(std::int64_t time_ns) {
  const timespec until{time_ns / kSecondNs, time_ns % kSecondNs};
  while (last_saves_done == last_saves_asked && now_ns() < time_ns)
    sem_clockwait(&wake_up, CLOCK_MONOTONIC, &until);
}

void* save_until_idle(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "autotune-saver");
  for (std::int64_t rest_ns = kSecondNs;;) {
    saver_thread = this_thread_number();
    rest_until(now_ns() + rest_ns);
    const int asked = last_saves_asked;
    const std::int64_t start = now_ns();
    is_wanted = false;
    bool had_news = false;
    for (const Save save : saves) had_news |= save != nullptr && save(asked != last_saves_done);
    last_saves_done = asked;
    rest_ns = std::max(kSecondNs, kRestOverSavingTime * (now_ns() - start));
    if (end_by_ns == 0) catch_sigterm_if_default();
    if (had_news || is_wanted) continue;
    saver_thread = 0;
    is_running = false;
    if (!is_wanted || is_running.exchange(true)) return nullptr;
  }
}

void forget_saver_in_child() {
  is_wanted = is_running = false;
  end_by_ns = last_saves_asked = last_saves_done = 0;
  struct sigaction installed{};
  if (sigaction(SIGTERM, nullptr, &installed) == 0 && installed.sa_handler == on_sigterm)
    std::signal(SIGTERM, SIG_DFL);
}

void set_up_process() {
  if (saving_process == 0) {
    pthread_atfork(nullptr, nullptr, forget_saver_in_child);
    // The thread and the handler must outlive a dlclose.
    if (Dl_info library{}; dladdr(reinterpret_cast<void*>(on_sigterm), &library) != 0)
      dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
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
  catch_sigterm_if_default();
}

}  // namespace

void keep_saving(Save save) noexcept {
  for (std::atomic<Save>& place : saves) {
    if (Save known = place;
        known == save || (known == nullptr && (place.compare_exchange_strong(known, save) || known == save)))
      break;
  }
  if (is_wanted || is_wanted.exchange(true)) return;
  if (!is_running.exchange(true)) start_saver();
}

bool SaverMutex::try_lock() const noexcept {
  int nobody = 0;
  return mutex_owners[index_].compare_exchange_strong(nobody, this_thread_number());
}

void SaverMutex::lock() const noexcept {
  while (!try_lock()) {
    if (const int owner = mutex_owners[index_]; owner != 0) mutex_owners[index_].wait(owner);
  }
}

void SaverMutex::unlock() const noexcept {
  mutex_owners[index_] = 0;
  mutex_owners[index_].notify_all();
  const bool is_ending = end_by_ns != 0 && saving_process == getpid();
  if (is_ending && this_thread_number() != saver_thread && !holds_a_mutex()) end_once_saved();
}

}  // namespace autotune
