// Tells, for certain, whether some memory is as it was.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace autotune::python {

// Linux marks each page as it is first written, by whatever code or system call, and sends no signal. The
// pages at the two ends, which other objects share, are compared with a copy. The GIL guards all watches.
class WriteWatch {
 public:
  // Null if a write could go unseen: the memory is shared, a device may write it, or the system does not
  // track pages for this process. A private mapping of a file gets its own copy of the pages.
  static std::unique_ptr<WriteWatch> start(std::uintptr_t address, std::size_t bytes);
  ~WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;

  // Ask only while the memory is mapped. It may have been freed and allocated again in between.
  bool is_unchanged();

 private:
  struct Range {
    std::uintptr_t begin;
    std::uintptr_t end;

    bool is_empty() const { return begin >= end; }
    bool meets(const Range& other) const { return begin < other.end && other.begin < end; }
  };
  class PageTracker;

  WriteWatch(Range all, Range pages);

  Range all_;
  Range pages_;  // the whole ones
  std::string head_, tail_;
  PageTracker* tracker_ = nullptr;
  bool maps_file_ = false;
  bool has_changed_ = false;
};

}  // namespace autotune::python
