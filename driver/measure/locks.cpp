#include "driver/measure/locks.h"
#include "runtime/system/environment.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/system/environment.h"

namespace autotune::driver {
namespace {

// NFS locks only a file that is open for writing. Another user's may not allow that, which other file
// systems do not mind.
int open_to_lock(const std::string& path, mode_t mode) {
  constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  for (;;) {
    // In a shared folder, the system refuses O_CREAT on another user's file, so opening is a step of its own.
    if (const int made = open(path.c_str(), kFlags | O_RDWR | O_CREAT | O_EXCL, mode); made >= 0) {
      fchmod(made, mode);
      return made;
    }
    if (errno != EEXIST) return -1;
    const int opened = open(path.c_str(), kFlags | O_RDWR);
    if (opened >= 0) return opened;
    if (errno == EACCES || errno == EROFS) return open(path.c_str(), kFlags | O_RDONLY);
    if (errno != ENOENT) return -1;  // or else gc has just removed it
  }
}

std::string machine_lock_path() {
  if (std::string path = environment_path("AUTOTUNE_TIMING_LOCK"); !path.empty()) return path;
  const std::string name = "/autotune-timing.lock", other_folder = environment_variable("TMPDIR");
  const bool is_usable = access(("/tmp" + name).c_str(), R_OK) == 0 || access("/tmp", W_OK) == 0;
  return (is_usable || other_folder.empty() ? "/tmp" : other_folder) + name;
}

}  // namespace

WaitingLock::WaitingLock(const std::string& path, const Settings& settings, const std::string& waiting_note,
                         mode_t mode)
    : descriptor_(open_to_lock(path, mode)) {
  if (descriptor_ < 0) fail(ErrorKind::Unavailable, "cannot lock {}: {}", path, std::strerror(errno));
  try {
    for (bool first = true; flock(descriptor_, LOCK_EX | LOCK_NB) != 0; first = false) {
      if (errno != EWOULDBLOCK && errno != EINTR)
        fail(ErrorKind::Unavailable, "cannot lock {}: {}", path, std::strerror(errno));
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
  flock(descriptor_, LOCK_UN);  // closing alone would leave it with a child that the host has forked
  close(descriptor_);
}

WaitingLock lock_machine(const Settings& settings) {
  const std::string path = machine_lock_path();
  try {
    return {path, settings, "waiting for another process to finish timing (it holds " + path + ")", 0666};
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unavailable) throw;
    fail(error.kind(), "{}; set AUTOTUNE_TIMING_LOCK to a file that can be locked", error.what());
  }
}

}  // namespace autotune::driver
