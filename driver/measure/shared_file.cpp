#include "driver/measure/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

void require_shared(bool ok) {
  if (!ok)
    fail(ErrorKind::Unavailable, "cannot share the op's tensors with a worker: {}", std::strerror(errno));
}

template <typename Byte, typename Transfer>
void transfer_at(int file, std::int64_t offset, std::span<Byte> bytes, Transfer transfer) {
  while (!bytes.empty()) {
    const ssize_t moved = transfer(file, bytes.data(), bytes.size(), offset);
    if (moved < 0 && errno == EINTR) continue;
    require_shared(moved > 0);
    bytes = bytes.subspan(moved);
    offset += moved;
  }
}

}  // namespace

void write_shared(int file, std::int64_t offset, std::span<const std::byte> bytes) {
  transfer_at(file, offset, bytes, pwrite);
}

SharedFile::SharedFile() : descriptor_(memfd_create("autotune-tensors", MFD_CLOEXEC)) {
  require_shared(descriptor_ >= 0);
}

SharedFile::~SharedFile() { close(descriptor_); }

std::int64_t SharedFile::reserve(std::int64_t bytes) {
  const std::int64_t offset = std::exchange(size_, size_ + (bytes + 63) / 64 * 64);
  require_shared(ftruncate(descriptor_, size_) == 0);
  return offset;
}

std::int64_t SharedFile::append(std::span<const std::byte> bytes) {
  const std::int64_t offset = reserve(static_cast<std::int64_t>(bytes.size()));
  write_shared(descriptor_, offset, bytes);
  return offset;
}

void SharedFile::discard_from(std::int64_t offset) const {
  if (offset < size_)
    fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size_ - offset);
}

void SharedFile::read(std::int64_t offset, std::span<std::byte> bytes) const {
  transfer_at(descriptor_, offset, bytes, pread);
}

}  // namespace autotune::driver
