#include "driver/workers/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <vector>

#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kZoneBytes = 4096;
constexpr std::int64_t kGuardBytes = 1 << 20;
constexpr std::int64_t kHugePageBytes = 2 << 20;

// For the signal handler. Buffers come and go only while no kernel runs.
std::vector<const GuardedBuffer*> live_buffers;

std::int64_t round_up_to(std::int64_t value, std::int64_t unit) { return (value + unit - 1) / unit * unit; }

bool is_pattern(const std::byte* begin, const std::byte* end) {
  return begin == end || (*begin == std::byte{GuardedBuffer::kPattern} &&
                          std::memcmp(begin, begin + 1, end - begin - 1) == 0);
}

}  // namespace

GuardedBuffer::GuardedBuffer(std::string label, std::int64_t capacity, bool sparse)
    : label_(std::move(label)),
      capacity_(capacity),
      sparse_(sparse),
      // On huge pages, tensors of one size would otherwise compete for the same cache sets.
      stagger_(kZoneBytes * static_cast<std::int64_t>(1 + live_buffers.size() * 3 % 16)) {
  const bool huge = !sparse && capacity >= kHugePageBytes / 2;
  const std::int64_t page = huge ? kHugePageBytes : getpagesize();
  body_bytes_ = round_up_to(kZoneBytes + round_up_to(capacity, kZoneBytes) + stagger_, page);
  mapping_bytes_ = body_bytes_ + page + 2 * kGuardBytes;
  void* mapping =
      mmap(nullptr, mapping_bytes_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    fail(ErrorKind::Unavailable, "cannot map {} bytes for {}: {}", capacity, label_, std::strerror(errno));
  }
  mapping_ = static_cast<std::byte*>(mapping);
  body_ = reinterpret_cast<std::byte*>(
      round_up_to(reinterpret_cast<std::intptr_t>(mapping_) + kGuardBytes, page));
  madvise(body_, body_bytes_, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  live_buffers.push_back(this);
}

GuardedBuffer::~GuardedBuffer() {
  std::erase(live_buffers, this);
  munmap(mapping_, mapping_bytes_);
}

std::byte* GuardedBuffer::zone_begin() const { return data_ - std::min(kZoneBytes, data_ - body_); }

void GuardedBuffer::place(std::int64_t bytes, int alignment, Placement placement) {
  if (mprotect(body_, body_bytes_, PROT_READ | PROT_WRITE) != 0) {
    fail(ErrorKind::Unavailable, "no memory for the {} bytes of {}", capacity_, label_);
  }
  size_ = bytes;
  switch (placement) {
    case Placement::Aligned:
      data_ = body_end() - stagger_ - round_up_to(bytes, kZoneBytes);
      break;
    case Placement::Offset:
      data_ = body_end() - stagger_ - round_up_to(bytes, kZoneBytes) + (alignment <= 16 ? 16 : 0);
      break;
    case Placement::Front:
      data_ = body_;
      break;
    case Placement::Back:
      data_ = body_end() - round_up_to(bytes, alignment);
      // A whole number of vectors would be aligned by luck.
      if (alignment < 16 && bytes % 16 == 0) data_ -= alignment;
      break;
  }
  std::memset(zone_begin(), kPattern, data_ - zone_begin());
  std::memset(data_ + size_, kPattern, std::min(stagger_, body_end() - data_ - size_));
}

void GuardedBuffer::make_read_only() { mprotect(body_, body_bytes_, PROT_READ); }

void GuardedBuffer::fill(unsigned char value) {
  if (!sparse_) std::memset(data_, value, size_);
}

std::string GuardedBuffer::check_zones() const {
  const std::byte* end = data_ + size_;
  if (!is_pattern(zone_begin(), data_)) return "wrote before the start of " + label_;
  if (!is_pattern(end, end + std::min(stagger_, body_end() - end))) return "wrote past the end of " + label_;
  return {};
}

bool GuardedBuffer::starts_with_pattern(std::int64_t bytes) const { return is_pattern(data_, data_ + bytes); }

void GuardedBuffer::explain_fault_at(const std::byte* address) const {
  if (address < mapping_ || address >= mapping_ + mapping_bytes_) return;
  // The body faults only while it is read-only.
  const bool wrote = address >= body_ && address < body_end();
  const char* what = wrote             ? "wrote to "
                     : address < data_ ? "reached before the start of "
                                       : "reached past the end of ";
  [[maybe_unused]] const bool told = write(STDERR_FILENO, what, std::strlen(what)) > 0 &&
                                     write(STDERR_FILENO, label_.data(), label_.size()) > 0;
  if (wrote) _exit(kExitWroteInput);
}

void GuardedBuffer::explain_faults() {
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int number, siginfo_t* info, void*) {
    static volatile int first = 1;
    while (__atomic_exchange_n(&first, 0, __ATOMIC_SEQ_CST) == 0) pause();  // one thread speaks
    for (const GuardedBuffer* buffer : live_buffers)
      buffer->explain_fault_at(static_cast<std::byte*>(info->si_addr));
    std::signal(number, SIG_DFL);
    std::raise(number);
  };
  sigaction(SIGSEGV, &action, nullptr);
}

}  // namespace autotune::driver
