#include "runtime/system/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/base/error.h"

namespace autotune {
namespace {

constexpr const char* kLockName = ".tmp-lock";
constexpr int kLockFlags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;

}  // namespace

FolderLock::FolderLock(const std::string& folder) : folder_(open(folder.c_str(), O_PATH | O_CLOEXEC)) {
  // Whoever we waited for has removed the file, and another may have made it anew.
  for (int error = folder_ < 0 ? errno : 0;;) {
    if (error != 0 && error != EINTR && (error != ESTALE || folder_ < 0)) {
      close(folder_);
      fail(ErrorKind::Unavailable, "cannot lock {}: {}", folder, std::generic_category().message(error));
    }
    descriptor_ = openat(folder_, kLockName, kLockFlags | O_CREAT, 0666);
    error = descriptor_ >= 0 && flock(descriptor_, LOCK_EX) == 0 ? 0 : errno;
    struct stat held{}, named{};
    if (error == 0 && fstat(descriptor_, &held) == 0 && fstatat(folder_, kLockName, &named, 0) == 0 &&
        held.st_ino == named.st_ino)
      return;
    if (descriptor_ >= 0) close(descriptor_);
  }
}

FolderLock::~FolderLock() {
  unlinkat(folder_, kLockName, 0);
  flock(descriptor_, LOCK_UN);  // closing is not enough if a child has inherited the descriptor
  close(descriptor_);
  close(folder_);
}

bool FolderLock::is_held(const std::string& folder) {
  const int descriptor = open((folder + "/" + kLockName).c_str(), kLockFlags);
  if (descriptor < 0) return errno != ENOENT;
  const bool is_held = flock(descriptor, LOCK_EX | LOCK_NB) != 0;
  close(descriptor);
  return is_held;
}

}  // namespace autotune
