// Uses userfaultfd's asynchronous write protection and the PAGEMAP_SCAN ioctl, both of Linux 6.7.
#include "write_watch.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <string_view>

namespace autotune::python {
namespace {

// The kernel's interface, which older headers lack.
struct PageRun {
  std::uint64_t begin, end, categories;
};
struct PageScan {
  std::uint64_t size, flags, begin, end, walk_end, runs, run_count, most_pages;
  std::uint64_t inverted, all_of, any_of, reported;
};
constexpr unsigned long kScanPages = _IOWR('f', 16, PageScan);
constexpr std::uint64_t kFailIfUntracked = 1 << 1;
constexpr std::uint64_t kPageIsWritten = 1 << 1, kPageIsOfFile = 1 << 2, kPageIsPresent = 1 << 3;
constexpr std::uint64_t kProtectUnpopulated = 1 << 13, kProtectAsynchronously = 1 << 15;
constexpr int kUserModeOnly = 1;  // which needs no privilege; the kernel's own writes are marked all the same
constexpr int kPopulateForReading = 22, kPopulateForWriting = 23;

// A watch splits a mapping in three, and `malloc` fails in a process that has 65,530 of them.
constexpr std::size_t kMostWatches = 8192;

enum class Backing : std::uint8_t { Anonymous, PrivateFile, Other };

Backing backing_of(std::uintptr_t begin, std::uintptr_t end) {
  Backing backing = Backing::Anonymous;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; begin < end && std::getline(maps, line);) {
    char* rest = nullptr;
    const std::uintptr_t low = std::strtoull(line.c_str(), &rest, 16);
    const std::uintptr_t high = std::strtoull(rest + 1, &rest, 16);
    if (high <= begin) continue;
    std::string access, offset, device, inode;
    std::istringstream(rest) >> access >> offset >> device >> inode;
    if (low > begin || !access.ends_with('p')) return Backing::Other;
    if (inode != "0") backing = Backing::PrivateFile;
    begin = high;
  }
  return begin >= end ? backing : Backing::Other;
}

// A filter on system calls may answer ours by killing the process. And a device writes pinned pages without
// marking them, though pinning a page later does mark it.
bool has_no_filter_or_pinned_pages() {
  std::ifstream status("/proc/thread-self/status");
  int zeros = 0;
  for (std::string name, value, line; std::getline(status, line);) {
    std::istringstream(line) >> name >> value;
    if ((name == "Seccomp:" || name == "VmPin:") && value == "0") ++zeros;
  }
  return zeros == 2;
}

// A flag that is set in this process, and clear in any that is forked from it. A child may have its
// parent's id, in another namespace.
const volatile bool* new_mark_of_process() {
  void* const page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED || madvise(page, 1, MADV_WIPEONFORK) != 0) return nullptr;
  *static_cast<bool*>(page) = true;
  return static_cast<bool*>(page);
}

std::string_view bytes_between(std::uintptr_t begin, std::uintptr_t end) {
  return {reinterpret_cast<const char*>(begin), end - begin};
}

}  // namespace

class WriteWatch::PageTracker {
 public:
  // The descriptors speak of the process that opened them, so the child of a fork opens its own.
  static PageTracker& of_this_process() {
    static PageTracker* tracker = nullptr;  // never freed, since watches may last until the very end
    if (tracker == nullptr || tracker->is_inherited()) tracker = new PageTracker;
    return *tracker;
  }

  bool add(WriteWatch& watch) {
    if (!is_available_ || watches_.size() >= kMostWatches) return false;
    const Range pages = watch.pages_;
    const Backing backing = backing_of(pages.begin, pages.end);
    if (backing == Backing::Other) return false;
    watch.maps_file_ = backing == Backing::PrivateFile;
    const bool are_protected = finds_no_write(watch);
    const uffdio_range range{pages.begin, pages.end - pages.begin};
    uffdio_register registration{.range = range, .mode = UFFDIO_REGISTER_MODE_WP};
    if (ioctl(faults_, UFFDIO_REGISTER, &registration) != 0) return false;
    watches_.insert(&watch);
    watch.tracker_ = this;
    if (are_protected) return true;

    // Protecting them wipes marks that other watches may have yet to see.
    for (WriteWatch* other : watches_) other->has_changed_ |= other != &watch && other->pages_.meets(pages);
    // A private mapping's pages follow the file until they are first written, which this stands in for.
    const int populate = watch.maps_file_ ? kPopulateForWriting : kPopulateForReading;
    uffdio_writeprotect protection{.range = range, .mode = UFFDIO_WRITEPROTECT_MODE_WP};
    return madvise(reinterpret_cast<void*>(range.start), range.len, populate) == 0 &&
           ioctl(faults_, UFFDIO_WRITEPROTECT, &protection) == 0;
  }

  void remove(WriteWatch& watch) {
    watches_.erase(&watch);
    const Range pages = watch.pages_;
    const auto needs_them = [&](const WriteWatch* other) { return other->pages_.meets(pages); };
    if (is_inherited() || std::ranges::any_of(watches_, needs_them)) return;
    uffdio_range range{pages.begin, pages.end - pages.begin};
    ioctl(faults_, UFFDIO_UNREGISTER, &range);
  }

  // A page that was dropped counts as written. It is absent, or has come back as zeros or as the file's.
  bool finds_no_write(const WriteWatch& watch) const {
    PageRun found{};
    PageScan scan{.size = sizeof scan,
                  .flags = kFailIfUntracked,
                  .begin = watch.pages_.begin,
                  .end = watch.pages_.end,
                  .runs = reinterpret_cast<std::uintptr_t>(&found),
                  .run_count = 1,
                  .most_pages = 1,
                  .reported = kPageIsWritten};
    if (watch.maps_file_) {
      scan.inverted = kPageIsPresent;
      scan.any_of = kPageIsWritten | kPageIsPresent | kPageIsOfFile;
    } else {
      // Linux has a quicker walk for this alone. An anonymous page that is dropped loses its protection.
      scan.all_of = kPageIsWritten;
    }
    return !is_inherited() && ioctl(page_map_, kScanPages, &scan) == 0 && scan.walk_end == watch.pages_.end;
  }

 private:
  PageTracker()
      : faults_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | kUserModeOnly))),
        page_map_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) {
    uffdio_api features{.api = UFFD_API, .features = kProtectUnpopulated | kProtectAsynchronously};
    is_available_ =
        mark_ != nullptr && faults_ >= 0 && page_map_ >= 0 && ioctl(faults_, UFFDIO_API, &features) == 0;
  }

  bool is_inherited() const { return mark_ != nullptr && !*mark_; }

  const volatile bool* const mark_ = new_mark_of_process();
  const int faults_;
  const int page_map_;
  bool is_available_ = false;
  std::set<WriteWatch*> watches_;
};

std::unique_ptr<WriteWatch> WriteWatch::start(std::uintptr_t address, std::size_t bytes) {
  const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const Range all{address, address + bytes};
  Range pages{(all.begin + page - 1) / page * page, all.end / page * page};
  if (pages.is_empty()) pages = {all.end, all.end};
  std::unique_ptr<WriteWatch> watch(new WriteWatch(all, pages));
  if (pages.is_empty()) return watch;
  if (!has_no_filter_or_pinned_pages() || !PageTracker::of_this_process().add(*watch)) return nullptr;
  return watch;
}

WriteWatch::WriteWatch(Range all, Range pages)
    : all_(all),
      pages_(pages),
      head_(bytes_between(all.begin, pages.begin)),
      tail_(bytes_between(pages.end, all.end)) {}

WriteWatch::~WriteWatch() {
  if (tracker_ != nullptr) tracker_->remove(*this);
}

bool WriteWatch::is_unchanged() {
  has_changed_ = has_changed_ || (tracker_ != nullptr && !tracker_->finds_no_write(*this)) ||
                 head_ != bytes_between(all_.begin, pages_.begin) ||
                 tail_ != bytes_between(pages_.end, all_.end);
  return !has_changed_;
}

}  // namespace autotune::python
