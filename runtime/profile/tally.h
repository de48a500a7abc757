// This process's demands, and their way into the store's pending ops. Nothing here fails a call: a store that
// cannot be written gets nothing, and the profile still has it all.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "runtime/store/demand.h"

namespace autotune {

// The counts of one demand. It lives as long as the process, and any threads may use it at once.
class Tally {
 public:
  // The same object for the same store and Demand::key().
  static Tally& of(const std::string& store, const Demand& demand);

  const std::string& store() const { return store_; }
  const Demand& demand() const { return demand_; }  // with no counts

  // The store hears of the count each time that it doubles, and when the process exits.
  void count_call() {
    if (calls_.fetch_add(1, std::memory_order_relaxed) + 1 >= due_.load(std::memory_order_relaxed)) spool();
  }
  void count_time(std::int64_t nanoseconds) {
    timed_calls_.fetch_add(1, std::memory_order_relaxed);
    timed_ns_.fetch_add(nanoseconds, std::memory_order_relaxed);
  }

 private:
  friend class Tallies;

  Tally(std::string store, Demand demand) : store_(std::move(store)), demand_(std::move(demand)) {}
  void spool() noexcept;
  Demand counted() const;

  const std::string store_;
  const Demand demand_;
  std::atomic<std::int64_t> calls_ = 0, timed_calls_ = 0, timed_ns_ = 0;
  std::atomic<std::int64_t> due_ = 1;
  Demand spooled_;  // the counts that the store has
};

// Counts one call. `op` is for a store that does not have the op, and may be null.
void note_demand(const Store& store, const Demand& demand, const OpCopy* op) noexcept;

struct Miss {
  std::string name;   // or the id, if that was asked for
  std::string op_id;  // if it is known
  std::string device = "cpu";
  int device_id = 0;
  int threads = 1;
  const OpCopy* op = nullptr;  // if the caller has it
};
// An op that could not be opened.
void note_miss(const Store& store, const Miss& miss) noexcept;

// Copies the op from its store to `folder`, for a tuner that has another. Throws Unavailable.
void export_op_of(const Tally& tally, const std::string& folder);

}  // namespace autotune
