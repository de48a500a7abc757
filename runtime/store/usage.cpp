#include "runtime/store/usage.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/store/layout.h"
#include "runtime/system/files.h"

namespace autotune::usage {
namespace {

constexpr int kOpenFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
// Archives that are meant to be reproducible date their files 1970 or 1980.
constexpr double kEarliestRealDate = 1e9;

std::string record_path(const std::string& folder) { return folder + "/" + kRecordName; }

// In place and always of one length, so that it needs no room on the disk.
void write_time(int record) {
  const std::string text = layout::seal(fmt::format("{:020}\n", microseconds_since_1970()));
  // Past the limit, a write would kill the host with a signal.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && text.size() > limit.rlim_cur) return;
  [[maybe_unused]] const ssize_t written = pwrite(record, text.data(), text.size(), 0);
}

// Returns the file that took the note, open for reading, or -1.
int open_noted(const Store& store, const std::string& folder, const std::string& file_read) {
  if (!layout::readers_may_write(store)) return -1;
  if (const int record = open(record_path(folder).c_str(), O_RDWR | kOpenFlags); record >= 0) {
    write_time(record);
    return record;
  }
  const int file = open(file_read.c_str(), O_RDONLY | kOpenFlags);
  if (file >= 0) futimens(file, nullptr);
  return file;
}

std::string folder_of(const Store& store, const Manifest& manifest) {
  return layout::build_folder(store.root(), manifest.op.id, manifest.build.id);
}

std::string first_library(const Store& store, const Manifest& manifest) {
  return store.library_path(manifest, manifest.buckets.front().ranking.front());
}

}  // namespace

void start_record(const std::string& folder) {
  const int record = open(record_path(folder).c_str(), O_WRONLY | O_CREAT | kOpenFlags, 0600);
  if (record < 0) return;
  write_time(record);
  close(record);
}

void note(const Store& store, const std::string& folder, const std::string& file_read) {
  if (const int file = open_noted(store, folder, file_read); file >= 0) close(file);
}

void note(const Store& store, const Manifest& manifest) {
  note(store, folder_of(store, manifest), first_library(store, manifest));
}

// A mapping keeps its file open, and so locked, without using up a descriptor. It is never read.
std::shared_ptr<void> hold(const Store& store, const Manifest& manifest) {
  const std::string folder = folder_of(store, manifest), library = first_library(store, manifest);
  const int file = open_noted(store, folder, library);
  if (file < 0) return nullptr;
  struct flock shared{.l_type = F_RDLCK};
  void* mapping =
      fcntl(file, F_OFD_SETLK, &shared) == 0 ? mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file, 0) : MAP_FAILED;
  close(file);
  if (mapping == MAP_FAILED) return nullptr;
  return {mapping, [store, folder, library](void* held) {
            note(store, folder, library);
            munmap(held, 1);
          }};
}

bool is_held(const std::string& folder) {
  return std::ranges::any_of(list_folder(folder), [&](const std::string& name) {
    // On NFS, a writer's lock is of the same kind.
    const int file = name.starts_with('.') ? -1 : open((folder + "/" + name).c_str(), O_RDONLY | kOpenFlags);
    if (file < 0) return false;
    struct flock wanted{.l_type = F_WRLCK};
    const bool is_locked = fcntl(file, F_OFD_GETLK, &wanted) == 0 && wanted.l_type != F_UNLCK;
    close(file);
    return is_locked;
  });
}

std::optional<double> recorded_time(const std::string& folder) {
  const std::string path = record_path(folder);
  const std::optional<std::string> text = layout::unseal(try_read_file(path).value_or(""));
  struct stat status{};
  if (!text || stat(path.c_str(), &status) != 0) return std::nullopt;
  const double recorded = static_cast<double>(std::strtoll(text->c_str(), nullptr, 10)) * 1e-6;
  // A copy only moves the date on, so a time well after it is from a clock that was wrong.
  const auto date = static_cast<double>(status.st_mtime);
  return date > kEarliestRealDate && recorded > date + 60 ? date : recorded;
}

}  // namespace autotune::usage
