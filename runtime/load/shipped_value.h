// A value that ships with an op, such as a weight, in a device's memory.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/device/device.h"
#include "runtime/profile/profile.h"

namespace autotune {

// Once kernels have packed a weight, its memory can go back to the system. Its address stays, and its file
// stays open, so that it can be read again whatever becomes of the store's folders.
class ShippedValue : public std::enable_shared_from_this<ShippedValue> {
 public:
  ShippedValue(const std::shared_ptr<const Device>& device, std::string_view bytes, std::string op_name);
  // A model's weight in the host's memory, which is given back whenever the last lease ends. The process
  // holds one for each checksum, however many models have it. Throws WorkFailed if the file is damaged.
  static std::shared_ptr<ShippedValue> weight(const std::shared_ptr<const Device>& host,
                                              const std::string& path, const std::string& checksum,
                                              std::size_t bytes, const std::string& op_name);
  ~ShippedValue();
  ShippedValue(const ShippedValue&) = delete;
  ShippedValue& operator=(const ShippedValue&) = delete;

  void* data() const { return memory_.get(); }

  // The bytes are at data() for as long as this lives. Throws WorkFailed if the file has been written over.
  using Lease = std::shared_ptr<void>;
  Lease lease();
  // Null if it would have to be read again.
  Lease lease_if_in_memory();
  std::string bytes();

 private:
  ShippedValue(std::shared_ptr<const Device> device, std::size_t bytes, std::string op_name);
  bool read_file();
  Lease add_lease();
  void end_lease();

  std::shared_ptr<const Device> device_;
  std::size_t size_;
  std::shared_ptr<void> memory_;
  std::string op_name_, path_, checksum_;
  int descriptor_ = -1;

  std::mutex mutex_;
  int leases_ = 0;
  std::optional<profile::BufferLife> life_;  // while the bytes are in memory
};

}  // namespace autotune
