// A file in memory, through which tensors pass between the driver and its run worker.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace autotune::driver {

// Everything here throws Unavailable.
void write_shared(int file, std::int64_t offset, std::span<const std::byte> bytes);

class SharedFile {
 public:
  SharedFile();
  ~SharedFile();
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;

  int descriptor() const { return descriptor_; }

  // Each returns its offset. Reserved bytes take no memory until they are written.
  std::int64_t reserve(std::int64_t bytes);
  std::int64_t append(std::span<const std::byte> bytes);
  std::int64_t size() const { return size_; }
  // Frees the memory of all from this offset on. No offset is used again.
  void discard_from(std::int64_t offset) const;

  void read(std::int64_t offset, std::span<std::byte> bytes) const;

 private:
  int descriptor_;
  std::int64_t size_ = 0;
};

}  // namespace autotune::driver
