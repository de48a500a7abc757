#include "driver/measure/locks.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace autotune::driver {

WaitingLock::WaitingLock(const std::string& path, const Settings& settings, const std::string& waiting_note) {
  // In a shared folder, the system refuses O_CREAT on another user's file, so opening is a step of its own.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  descriptor_ = open(path.c_str(), kFlags | O_CREAT | O_EXCL, 0644);
  if (descriptor_ >= 0) {
    fchmod(descriptor_, 0644);
  } else {
    descriptor_ = open(path.c_str(), kFlags);
  }
  try {
    for (bool first = true; flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
         first = false) {
      if (first) settings.note(waiting_note);
      throw_if_cancelled(settings.cancelled);
      poll(nullptr, 0, 50);
    }
  } catch (...) {
    close(descriptor_);
    throw;
  }
}

WaitingLock::~WaitingLock() {
  if (descriptor_ < 0) return;
  flock(descriptor_, LOCK_UN);  // closing alone would leave it with a child that the host has forked
  close(descriptor_);
}

WaitingLock lock_machine(const Settings& settings) {
  const char* variable = std::getenv("AUTOTUNE_TIMING_LOCK");
  const std::string path = variable != nullptr && *variable != '\0' ? variable : "/tmp/autotune-timing.lock";
  return {path, settings, "waiting for another process to finish timing (it holds " + path + ")"};
}

}  // namespace autotune::driver
