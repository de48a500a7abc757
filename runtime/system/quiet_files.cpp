#include "runtime/system/quiet_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/base/error.h"
#include "runtime/system/clock.h"

namespace autotune {
namespace {

[[noreturn]] void cannot_write(const std::string& path, int error) {
  fail(ErrorKind::Unavailable, "cannot write {}: {}", path, std::generic_category().message(error));
}

// Writes and closes. Returns the error, or 0.
int write_and_close(int file, std::string_view bytes) {
  rlimit limit{};
  const bool is_too_large =
      getrlimit(RLIMIT_FSIZE, &limit) == 0 && lseek(file, 0, SEEK_END) + bytes.size() > limit.rlim_cur;
  int error = is_too_large ? EFBIG : 0;
  while (!bytes.empty() && error == 0) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written >= 0) bytes.remove_prefix(written);
    if (written < 0 && errno != EINTR) error = errno;
  }
  return close(file) != 0 && error == 0 ? errno : error;
}

}  // namespace

void append_to_file(const std::string& path, std::string_view bytes) {
  const int file =
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600);
  if (const int error = file < 0 ? errno : write_and_close(file, bytes); error != 0)
    cannot_write(path, error);
}

void replace_file(const std::string& path, std::string_view bytes, Access access) {
  const std::string temporary =
      fmt::format("{}/.tmp-{}-{:x}", path.substr(0, path.rfind('/')), gettid(), now_ns());
  const int file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        access == Access::Private ? 0600 : 0666);
  if (file < 0) cannot_write(path, errno);
  int error = write_and_close(file, bytes);
  if (error == 0 && rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error == 0) return;
  unlink(temporary.c_str());
  cannot_write(path, error);
}

BriefLock::BriefLock(const std::string& path)
    : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) {
  if (descriptor_ < 0) cannot_write(path, errno);
  constexpr int kTries = 200;
  constexpr int kPauseMicroseconds = 500;
  for (int tries = 1; flock(descriptor_, LOCK_EX | LOCK_NB) != 0; ++tries) {
    const int error = errno;
    if (error != EWOULDBLOCK || tries == kTries) {
      close(descriptor_);
      cannot_write(path, error);
    }
    usleep(kPauseMicroseconds);
  }
}

BriefLock::~BriefLock() {
  flock(descriptor_, LOCK_UN);  // closing is not enough if a child has inherited the descriptor
  close(descriptor_);
}

}  // namespace autotune
