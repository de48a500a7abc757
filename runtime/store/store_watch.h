// Tells serving processes that a store has changed, at the cost of one `stat` now and then for all their
// kernels.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "runtime/system/files.h"

namespace autotune {

// For whatever publishes a manifest to call afterwards.
void mark_store_changed(const std::string& root);

// The same, after a kernel was withdrawn, which even a server whose kernels are final must hear of.
// Throws Unavailable.
void mark_withdrawal(const std::string& root, Access access);

// It differs after any of the op's manifests was added, replaced or removed. No file is read.
std::string op_fingerprint(const std::string& root, const std::string& op_id);

// It lives as long as the process, and any threads may use it at once.
class StoreWatch {
 public:
  static StoreWatch& of(const std::string& root);

  // Changes soon after mark_store_changed(). It also does so twice a minute, for stores that are filled by
  // other means, such as copying. Never 0.
  std::int64_t stamp();
  // Changes soon after mark_withdrawal(). It is 0 until the first.
  std::int64_t withdrawal_stamp();

 private:
  explicit StoreWatch(const std::string& root);

  void look(std::int64_t now);

  const std::string folder_, withdrawal_mark_;
  StoreWatch* next_ = nullptr;
  std::atomic<std::int64_t> due_ns_ = 0;
  std::atomic<std::int64_t> stamp_ = 1, withdrawal_stamp_ = 0;
};

}  // namespace autotune
