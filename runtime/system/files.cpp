#include "runtime/system/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <memory>
#include <system_error>

#include "runtime/base/error.h"
#include "runtime/system/no_room.h"

namespace autotune {
namespace {

class OpenFile {
 public:
  OpenFile(const std::string& path, int flags, mode_t mode = 0)
      : descriptor_(open(path.c_str(), flags | O_CLOEXEC, mode)) {}
  ~OpenFile() {
    const int error = errno;
    if (descriptor_ >= 0) close(descriptor_);
    errno = error;
  }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  int get() const { return descriptor_; }

 private:
  int descriptor_;
};

[[noreturn]] void cannot(std::string_view verb, const std::string& path, int error) {
  const std::string message =
      fmt::format("cannot {} {}: {}", verb, path, std::generic_category().message(error));
  if (means_no_room(error)) throw NoRoomError(message);
  throw Error(ErrorKind::Unavailable, message);
}

std::string parent_folder(const std::string& path) {
  const std::size_t slash = path.rfind('/', path.find_last_not_of('/'));
  return slash == std::string::npos ? "." : path.substr(0, std::max<std::size_t>(slash, 1));
}

bool write_fully(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

}  // namespace

bool path_exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

std::optional<std::string> try_read_file(const std::string& path) {
  const OpenFile file(path, O_RDONLY | O_NONBLOCK);  // opening a pipe would wait
  struct stat status{};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) return std::nullopt;
  if (!S_ISREG(status.st_mode)) {
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return std::nullopt;
  }
  // The size is only a hint: files under /proc claim to be empty.
  std::string bytes(status.st_size + 256, '\0');
  for (std::size_t used = 0;;) {
    if (used == bytes.size()) bytes.resize(2 * used);
    const ssize_t got = read(file.get(), bytes.data() + used, bytes.size() - used);
    if (got < 0 && errno != EINTR) return std::nullopt;
    if (got > 0) used += got;
    if (got == 0) {
      bytes.resize(used);
      return bytes;
    }
  }
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder) return names;
  while (const dirent* entry = readdir(folder.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::sort(names.begin(), names.end());
  return names;
}

// Some file systems cannot sync a folder, which is no failure; but after a disk's error the caller must not
// go on to remove what a new name replaces.
void sync_folder(const std::string& path) {
  const OpenFile folder(path, O_RDONLY | O_DIRECTORY);
  if (folder.get() >= 0 && fsync(folder.get()) != 0 && (errno == EIO || means_no_room(errno)))
    cannot("sync", path, errno);
}

void make_folders(const std::string& path, Access access) {
  struct stat status{};
  if (stat(path.c_str(), &status) == 0) {
    if (!S_ISDIR(status.st_mode)) cannot("make the folder", path, ENOTDIR);
    return;
  }
  const std::string parent = parent_folder(path);
  if (errno == ENOENT && parent != path) make_folders(parent, access);
  if (mkdir(path.c_str(), access == Access::Private ? 0700 : 0777) != 0 && errno != EEXIST) {
    cannot("make the folder", path, errno);
  }
  sync_folder(parent);
}

void publish_file(const std::string& path, std::string_view bytes, Access access) {
  static std::atomic<unsigned> count = 0;
  const std::string folder = parent_folder(path);
  // The clock tells apart processes with one id in different containers.
  const std::string temporary = fmt::format("{}/.tmp-{}-{}-{:x}", folder, getpid(), count++,
                                            std::chrono::system_clock::now().time_since_epoch().count());
  const OpenFile file(temporary, O_WRONLY | O_CREAT | O_EXCL, access == Access::Private ? 0600 : 0666);
  if (file.get() < 0) cannot("write", path, errno);
  if (!write_fully(file.get(), bytes) || fsync(file.get()) != 0 ||
      rename(temporary.c_str(), path.c_str()) != 0) {
    const int error = errno;
    unlink(temporary.c_str());
    cannot("write", path, error);
  }
  sync_folder(folder);
}

FileLock::FileLock(const std::string& path, Kind kind)
    : descriptor_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600)) {
  if (descriptor_ < 0) cannot("lock", path, errno);
  while (flock(descriptor_, kind == Kind::Shared ? LOCK_SH : LOCK_EX) != 0) {
    const int error = errno;
    if (error == EINTR) continue;
    close(descriptor_);
    cannot("lock", path, error);
  }
}

FileLock::~FileLock() {
  flock(descriptor_, LOCK_UN);  // closing is not enough if a child has inherited the descriptor
  close(descriptor_);
}

}  // namespace autotune
