#include "runtime/store/store_watch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "runtime/base/hash.h"
#include "runtime/system/clock.h"
#include "runtime/system/files.h"

namespace autotune {
namespace {

constexpr std::int64_t kLookEveryNs = 20'000'000;
constexpr std::int64_t kDistrustEveryNs = 30'000'000'000;

std::string watched_folder(const std::string& root) { return root + "/kernels"; }

std::string withdrawal_mark(const std::string& root) { return root + "/withdrawals"; }

// The time is given, since the file system's own is too coarse to tell two commits apart.
void set_time_of_change(const std::string& path) {
  timespec times[2] = {{0, UTIME_OMIT}};
  clock_gettime(CLOCK_REALTIME, &times[1]);
  if (utimensat(AT_FDCWD, path.c_str(), times, 0) != 0) utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
}

// 0 if it is absent.
std::uint64_t time_of_change(const std::string& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
}

}  // namespace

void mark_store_changed(const std::string& root) { set_time_of_change(watched_folder(root)); }

void mark_withdrawal(const std::string& root, Access access) {
  if (!path_exists(withdrawal_mark(root))) publish_file(withdrawal_mark(root), "", access);
  set_time_of_change(withdrawal_mark(root));
  mark_store_changed(root);
}

std::string op_fingerprint(const std::string& root, const std::string& op_id) {
  const std::string folder = watched_folder(root) + "/" + op_id;
  std::string text;
  for (const std::string& build : list_folder(folder)) {
    struct stat status{};
    if (!is_hash(build) || stat(fmt::format("{}/{}/manifest.json", folder, build).c_str(), &status) != 0)
      continue;
    text += fmt::format("{} {} {}.{} ", status.st_ino, status.st_size, status.st_mtim.tv_sec,
                        status.st_mtim.tv_nsec);
  }
  return text;
}

StoreWatch::StoreWatch(const std::string& root)
    : folder_(watched_folder(root)), withdrawal_mark_(withdrawal_mark(root)) {}

// The list only grows, and takes no lock that a fork could leave held. A race adds a twin, which is harmless.
StoreWatch& StoreWatch::of(const std::string& root) {
  static std::atomic<StoreWatch*> first = nullptr;
  const std::string folder = watched_folder(root);
  for (StoreWatch* watch = first; watch != nullptr; watch = watch->next_) {
    if (watch->folder_ == folder) return *watch;
  }
  auto* made = new StoreWatch(root);
  while (!first.compare_exchange_weak(made->next_, made)) {
  }
  return *made;
}

void StoreWatch::look(std::int64_t now) {
  const auto next = static_cast<std::int64_t>((time_of_change(folder_) + now / kDistrustEveryNs) << 1 | 1);
  if (stamp_.exchange(next) != next)
    withdrawal_stamp_ = static_cast<std::int64_t>(time_of_change(withdrawal_mark_));
}

std::int64_t StoreWatch::stamp() {
  const std::int64_t now = coarse_now_ns();
  std::int64_t due = due_ns_.load(std::memory_order_relaxed);
  if (now >= due && due_ns_.compare_exchange_strong(due, now + kLookEveryNs)) [[unlikely]]
    look(now);
  return stamp_.load(std::memory_order_relaxed);
}

std::int64_t StoreWatch::withdrawal_stamp() {
  stamp();
  return withdrawal_stamp_.load(std::memory_order_relaxed);
}

}  // namespace autotune
