#include "driver/core/serve.h"

#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "driver/core/message.h"

namespace autotune::driver {
namespace {

// PR_SET_PDEATHSIG would not do: it fires when the thread that started us ends.
void end_with_parent(const std::string& scratch_folder) {
  const int parent = static_cast<int>(syscall(SYS_pidfd_open, getppid(), 0));
  // Our own copy of the socket, since a candidate may close the original.
  pollfd watched[] = {{fcntl(kWorkerSocket, F_DUPFD_CLOEXEC, kWorkerSharedFile + 1), POLLRDHUP, 0},
                      {parent, POLLIN, 0}};
  while (poll(watched, 2, -1) <= 0) {
  }
  const bool orphaned = ((watched[0].revents | watched[1].revents) & POLLNVAL) == 0;
  // Another worker may still be writing there.
  for (int attempt = 0; orphaned && attempt < 5 && access(scratch_folder.c_str(), F_OK) == 0; ++attempt) {
    remove_folder(scratch_folder);
  }
  kill(-getpid(), SIGKILL);
  _exit(1);
}

void set_data_limit(rlim_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min(bytes, limit.rlim_max);
  setrlimit(RLIMIT_DATA, &limit);
}

}  // namespace

void serve(const std::string& scratch_folder, const std::function<std::string(std::string_view)>& answer) {
  struct stat status{};
  if (fstat(kWorkerSocket, &status) != 0 || !S_ISSOCK(status.st_mode)) {
    std::fputs("This program is a part of autotune, which starts it when needed.\n", stderr);
    std::exit(2);
  }
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  syscall(SYS_close_range, kWorkerSharedFile + 1, ~0U, 0);  // whatever a host program left open
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  // When memory runs out, the system should take us and not the program that we work for.
  if (std::FILE* score = std::fopen("/proc/self/oom_score_adj", "w")) {
    std::fputs("1000", score);
    std::fclose(score);
  }
  std::thread watchdog(end_with_parent, scratch_folder);
  while (const auto request = receive_message(kWorkerSocket)) {
    if (!send_message(kWorkerSocket, answer(*request))) break;
  }
  watchdog.join();
  _exit(1);
}

void remove_folder(const std::string& path) {
  const auto erase = [](const char* entry, const struct stat*, int, FTW*) { return std::remove(entry), 0; };
  nftw(path.c_str(), erase, 16, FTW_DEPTH | FTW_PHYS);
}

std::int64_t data_bytes() {
  std::FILE* file = std::fopen("/proc/self/statm", "r");
  if (file == nullptr) return 0;
  long pages = 0;
  if (std::fscanf(file, "%*d %*d %*d %*d %*d %ld", &pages) != 1) pages = 0;
  std::fclose(file);
  return pages * getpagesize();
}

void limit_memory_growth(std::int64_t bytes) {
  if (const std::int64_t now = data_bytes()) set_data_limit(now + bytes);
}

void lift_memory_limit() { set_data_limit(RLIM_INFINITY); }

}  // namespace autotune::driver
