// Memory for a candidate, between guard pages and guard zones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "driver/measure/protocol.h"

namespace autotune::driver {

class GuardedBuffer {
 public:
  static constexpr unsigned char kPattern = 0xa5;

  // A sparse buffer costs only the pages that are touched. Throws Unavailable.
  GuardedBuffer(std::string label, std::int64_t capacity, bool sparse = false);
  ~GuardedBuffer();
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;

  // Makes `bytes` of it the data, at a multiple of `alignment`, and fills the guard zones round them. The
  // buffer is left writable, and its contents are lost.
  void place(std::int64_t bytes, int alignment, Placement placement);
  void make_read_only();
  void fill(unsigned char value);

  std::byte* data() const { return data_; }
  std::int64_t size() const { return size_; }
  std::int64_t capacity() const { return capacity_; }
  bool sparse() const { return sparse_; }
  const std::string& label() const { return label_; }

  // What was written to a guard zone; empty if nothing was.
  std::string check_zones() const;
  bool starts_with_pattern(std::int64_t bytes) const;

  // From now on, a fault in or beside any buffer is explained before the process ends.
  static void explain_faults();

 private:
  std::byte* zone_begin() const;
  std::byte* body_end() const { return body_ + body_bytes_; }
  void explain_fault_at(const std::byte* address) const;

  std::string label_;
  std::int64_t capacity_;
  bool sparse_;
  std::int64_t stagger_;
  std::byte* mapping_ = nullptr;
  std::int64_t mapping_bytes_ = 0;
  std::byte* body_ = nullptr;
  std::int64_t body_bytes_ = 0;
  std::byte* data_ = nullptr;
  std::int64_t size_ = 0;
};

}  // namespace autotune::driver
