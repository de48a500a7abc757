// Uses userfaultfd's asynchronous write protection and the PAGEMAP_SCAN ioctl, both of Linux 6.7.
#include "write_watch.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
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
constexpr std::uint64_t kPageIsWritten = 1 << 1, kPageIsPresent = 1 << 3;
constexpr std::uint64_t kProtectUnpopulated = 1 << 13, kProtectAsynchronously = 1 << 15;
constexpr int kUserModeOnly = 1;  // which needs no privilege; the kernel's own writes are marked all the same
constexpr int kPopulateForReading = 22;

// Memory that is shared or has a file behind it can change with no write through this mapping.
bool is_private_memory(std::uintptr_t begin, std::uintptr_t end) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; begin < end && std::getline(maps, line);) {
    std::istringstream fields(line);
    std::uintptr_t low = 0, high = 0;
    char dash = 0;
    std::string access, offset, device, inode;
    fields >> std::hex >> low >> dash >> high;
    if (high <= begin) continue;
    fields >> access >> offset >> device >> inode;
    if (low > begin || !access.ends_with('p') || inode != "0") return false;
    begin = high;
  }
  return begin >= end;
}

// A device writes pinned pages without marking them. Pinning a page for that later does mark it.
bool has_pinned_pages() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmPin:") {
  }
  return !(status >> word) || word != "0";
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
    if (tracker == nullptr || !tracker->is_of_this_process()) tracker = new PageTracker;
    return *tracker;
  }

  bool is_of_this_process() const { return process_ == getpid(); }

  bool add(WriteWatch& watch) {
    const Range pages = watch.pages_;
    if (!is_available_ || !is_private_memory(pages.begin, pages.end) || has_pinned_pages()) return false;
    const uffdio_range range{pages.begin, pages.end - pages.begin};
    uffdio_register registration{.range = range, .mode = UFFDIO_REGISTER_MODE_WP};
    uffdio_writeprotect protection{.range = range, .mode = UFFDIO_WRITEPROTECT_MODE_WP};
    if (madvise(reinterpret_cast<void*>(range.start), range.len, kPopulateForReading) != 0 ||
        ioctl(faults_, UFFDIO_REGISTER, &registration) != 0) {
      return false;
    }
    watches_.insert(&watch);
    watch.tracker_ = this;
    if (are_unwritten(pages)) return true;
    // Protecting them wipes marks that other watches may have yet to see.
    for (WriteWatch* other : watches_) other->has_changed_ |= other != &watch && other->pages_.meets(pages);
    return ioctl(faults_, UFFDIO_WRITEPROTECT, &protection) == 0;
  }

  void remove(WriteWatch& watch) {
    watches_.erase(&watch);
    const Range pages = watch.pages_;
    const auto needs_them = [&](const WriteWatch* other) { return other->pages_.meets(pages); };
    if (!is_of_this_process() || std::ranges::any_of(watches_, needs_them)) return;
    uffdio_range range{pages.begin, pages.end - pages.begin};
    ioctl(faults_, UFFDIO_UNREGISTER, &range);
  }

  // A page that is absent counts as written: it may have been dropped, and would come back as zeros.
  bool are_unwritten(Range pages) const {
    PageRun found{};
    PageScan scan{.size = sizeof scan,
                  .flags = kFailIfUntracked,
                  .begin = pages.begin,
                  .end = pages.end,
                  .runs = reinterpret_cast<std::uintptr_t>(&found),
                  .run_count = 1,
                  .most_pages = 1,
                  .inverted = kPageIsPresent,
                  .any_of = kPageIsWritten | kPageIsPresent,
                  .reported = kPageIsWritten};
    return ioctl(page_map_, kScanPages, &scan) == 0 && scan.walk_end == pages.end;
  }

 private:
  PageTracker()
      : faults_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | kUserModeOnly))),
        page_map_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) {
    uffdio_api features{.api = UFFD_API, .features = kProtectUnpopulated | kProtectAsynchronously};
    is_available_ = faults_ >= 0 && page_map_ >= 0 && ioctl(faults_, UFFDIO_API, &features) == 0;
  }

  const pid_t process_ = getpid();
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
  if (!pages.is_empty() && !PageTracker::of_this_process().add(*watch)) return nullptr;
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
  has_changed_ =
      has_changed_ || head_ != bytes_between(all_.begin, pages_.begin) ||
      tail_ != bytes_between(pages_.end, all_.end) ||
      (tracker_ != nullptr && !(tracker_->is_of_this_process() && tracker_->are_unwritten(pages_)));
  return !has_changed_;
}

}  // namespace autotune::python
