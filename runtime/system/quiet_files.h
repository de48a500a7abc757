// Files that the runtime writes from inside a host program, which must neither wait for a disk nor be harmed.
#pragma once

#include <string>
#include <string_view>

#include "runtime/system/files.h"

namespace autotune {

// As publish_file(), but with no sync, and with an error where the file size limit would send a signal.
void replace_file(const std::string& path, std::string_view bytes, Access access);

// With the same care. The file is private, and the caller keeps other writers out.
void append_to_file(const std::string& path, std::string_view bytes);

// As FileLock, but it throws Unavailable rather than wait for long.
class BriefLock {
 public:
  explicit BriefLock(const std::string& path);
  ~BriefLock();
  BriefLock(const BriefLock&) = delete;
  BriefLock& operator=(const BriefLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace autotune
