// Reading and durably writing whole files.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace autotune {

bool path_exists(const std::string& path);

// Nothing, with errno set, if `path` is not a regular file that can be read.
std::optional<std::string> try_read_file(const std::string& path);

// The sorted names in a folder; none if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);

// Makes the names that were added to the folder, or removed, durable. Throws Unavailable.
void sync_folder(const std::string& path);

enum class Access { Private, Umask };

// Makes the folder and its missing parents. Throws Unavailable.
void make_folders(const std::string& path, Access access = Access::Private);

// Writes a temporary file beside `path`, syncs it and renames it: whatever fails, readers see the old
// contents or the new. Throws Unavailable.
void publish_file(const std::string& path, std::string_view bytes, Access access = Access::Private);

// A lock among processes and threads, which ends with its holder. Throws Unavailable.
class FileLock {
 public:
  enum class Kind { Exclusive, Shared };

  // Makes the file if need be, and waits. The path may also be a folder's.
  explicit FileLock(const std::string& path, Kind kind = Kind::Exclusive);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace autotune
