#include "driver/spec/pinned_file.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <ctime>

#include "runtime/base/hash.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

// A file system's clock may be this coarse, so a file that is younger can change and keep its times.
constexpr std::time_t kCoarsestClockSeconds = 2;

std::string settled_stamp(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || std::time(nullptr) - status.st_ctime <= kCoarsestClockSeconds)
    return {};
  return fmt::format("{} {} {} {}.{} {}.{}", status.st_dev, status.st_ino, status.st_size, status.st_mtime,
                     status.st_mtim.tv_nsec, status.st_ctime, status.st_ctim.tv_nsec);
}

}  // namespace

bool PinnedFile::is_unchanged() {
  std::string now = settled_stamp(path);
  if (!now.empty() && now == stamp) return true;
  const std::optional<std::string> bytes = try_read_file(path);
  if (!bytes || hash_text(*bytes) != checksum) return false;
  stamp = std::move(now);
  return true;
}

}  // namespace autotune::driver
