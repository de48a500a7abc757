#include "runtime/system/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "runtime/base/error.h"

namespace autotune {

FolderLock::FolderLock(const std::string& folder) : path_(folder + "/.tmp-lock") {
  // Whoever we waited for has removed the file, and another may have made it anew.
  for (;;) {
    descriptor_ = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    const int error = descriptor_ >= 0 && flock(descriptor_, LOCK_EX) == 0 ? 0 : errno;
    struct stat held{}, named{};
    if (error == 0 && fstat(descriptor_, &held) == 0 && stat(path_.c_str(), &named) == 0 &&
        held.st_ino == named.st_ino)
      return;
    if (descriptor_ >= 0) close(descriptor_);
    if (error != 0 && error != EINTR && error != ESTALE)
      fail(ErrorKind::Unavailable, "cannot lock {}: {}", folder, std::generic_category().message(error));
  }
}

FolderLock::~FolderLock() {
  unlink(path_.c_str());
  flock(descriptor_, LOCK_UN);  // closing is not enough if a child has inherited the descriptor
  close(descriptor_);
}

}  // namespace autotune
