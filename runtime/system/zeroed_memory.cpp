#include "runtime/system/zeroed_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/base/aligned_buffer.h"

namespace autotune {
namespace {

// Addresses that are mapped and untouched. Each buffer takes the next pages, and unmaps just those.
class PageRun {
 public:
  PageRun() = default;
  ~PageRun() { unmap_rest(); }
  PageRun(const PageRun&) = delete;
  PageRun& operator=(const PageRun&) = delete;

  char* take(std::size_t bytes) {
    if (bytes > left_) {
      const std::size_t size = std::max(bytes, kRunBytes);
      void* const mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (mapped == MAP_FAILED) throw std::bad_alloc();
      madvise(mapped, size, MADV_HUGEPAGE);
      unmap_rest();
      next_ = static_cast<char*>(mapped);
      left_ = size;
    }
    left_ -= bytes;
    return std::exchange(next_, next_ + bytes);
  }

 private:
  static constexpr std::size_t kRunBytes = 64 << 20;

  void unmap_rest() const {
    if (left_ > 0) munmap(next_, left_);
  }

  char* next_ = nullptr;
  std::size_t left_ = 0;
};

}  // namespace

std::shared_ptr<void> zeroed_memory(std::size_t bytes) {
  constexpr std::size_t kFewestMappedBytes = 64 << 10;
  if (bytes < kFewestMappedBytes) {
    const auto buffer = std::make_shared<AlignedBuffer>(std::max<std::size_t>(bytes, 1));
    return {buffer, std::memset(buffer->data(), 0, bytes)};
  }
  thread_local PageRun pages;
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  bytes = (bytes + page - 1) / page * page;
  return {pages.take(bytes), [bytes](void* memory) { munmap(memory, bytes); }};
}

}  // namespace autotune
