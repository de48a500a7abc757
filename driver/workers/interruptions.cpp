#include "driver/workers/interruptions.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>
#include <random>

#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

constexpr long kShortestGapNs = 5'000;
constexpr long kLongestGapNs = 500'000'000;
constexpr long kPauseNs = 500'000;

timer_t interrupting_timer;
long next_gap_ns = 0;

// The gaps grow, so that a kernel of any length is caught at work, and none is slowed by much.
void arm_timer() {
  const itimerspec once{.it_value = {.tv_nsec = next_gap_ns}};
  next_gap_ns = std::min(next_gap_ns + next_gap_ns / 2, kLongestGapNs);
  timer_settime(interrupting_timer, 0, &once, nullptr);
}

void pause_thread(int) {
  const int saved = errno;
  const timespec pause{.tv_nsec = kPauseNs};
  nanosleep(&pause, nullptr);
  arm_timer();
  errno = saved;
}

}  // namespace

Interruptions::Interruptions() {
  struct sigaction action{};
  action.sa_handler = pause_thread;
  action.sa_flags = SA_RESTART;
  sigevent event{.sigev_signo = SIGRTMIN, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = gettid();
  if (sigaction(SIGRTMIN, &action, nullptr) != 0 ||
      timer_create(CLOCK_MONOTONIC, &event, &interrupting_timer) != 0)
    fail(ErrorKind::Unavailable, "cannot make a timer: {}", std::strerror(errno));
  static std::minstd_rand random;
  next_gap_ns = std::uniform_int_distribution(kShortestGapNs, 2 * kShortestGapNs)(random);
  arm_timer();
}

Interruptions::~Interruptions() { timer_delete(interrupting_timer); }

}  // namespace autotune::driver
