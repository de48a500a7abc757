// A lock on a folder that should hold no lock file at rest.
#pragma once

#include <string>

namespace autotune {

// NFS does not share a lock on the folder itself among machines, so this one is on a temporary file in it.
// Waits, and throws Unavailable.
class FolderLock {
 public:
  explicit FolderLock(const std::string& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

  // Waits for nothing.
  static bool is_held(const std::string& folder);

 private:
  int folder_ = -1;  // it may be renamed while it is locked
  int descriptor_ = -1;
};

}  // namespace autotune
