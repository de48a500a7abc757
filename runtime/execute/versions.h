// The builds that serve one kernel, as the store improves on them.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/execute/packs.h"
#include "runtime/profile/tally.h"
#include "runtime/store/store_watch.h"

namespace autotune {

class Version {
 public:
  Version(std::shared_ptr<const LoadedBuild> loaded, const Weights& weights, Version* older = nullptr,
          bool withdrawn = false);

  const Route& find_route(std::span<const std::int64_t> symbols) const {
    return build->routes.size() == 1 ? build->routes[0] : find_nearest_route(symbols);
  }
  const Bucket& bucket(const Route& route) const {
    return build->manifest.buckets[&route - build->routes.data()];
  }
  // "tuned" if a finished search covers these sizes; else "distant", "provisional" or "default".
  const char* served_by(const Route& route, std::span<const std::int64_t> symbols) const;
  bool is_tuned_for(const Route& route, std::span<const std::int64_t> symbols) const {
    const Bucket& serving = bucket(route);
    return !serving.provisional && box_holds(serving.low, serving.high, symbols);
  }
  // Where calls that are not tuned for are counted. Null if there is nothing to tune, or no room.
  Tally* tally(const Route& route, std::span<const std::int64_t> symbols, const LoadedBuild& opened);

  const std::shared_ptr<const LoadedBuild> build;
  const int number;         // 0 for the build that was opened
  const bool is_withdrawn;  // it must not run, and nothing could take its place
  Packs packs;

 private:
  const Route& find_nearest_route(std::span<const std::int64_t> symbols) const;

  // Each bucket's lows and then its highs, side by side. Empty if any buckets overlap.
  std::vector<std::int64_t> disjoint_boxes_;
  std::vector<std::atomic<Tally*>> by_bucket_;
  std::vector<int> spacing_symbols_;
  std::array<std::atomic<Tally*>, 128> distant_{};
};

// Where a call says which version it is using, so that this one is not freed under it.
struct alignas(64) Hold {
  std::atomic<const Version*> version = nullptr;
  std::atomic<bool> is_taken = true;
  Hold* next = nullptr;

  // One that no other owner has, until `is_taken` is cleared.
  static Hold& take();
};

// A call never waits for an update: one thread loads it, and the others go on with the version before.
class Versions {
 public:
  explicit Versions(std::shared_ptr<const LoadedBuild> opened, Weights weights = {});

  // The current version, which lasts until `hold` is cleared or used again.
  Version& acquire(Hold& hold) {
    return frees_retired_ ? acquire_changing(hold) : *current_.load(std::memory_order_acquire);
  }

  // Looks for a better build if the store has changed. Returns whether one has taken over.
  bool poll() {
    return watch_ != nullptr && watch_->stamp() != seen_stamp_.load(std::memory_order_relaxed) &&
           try_update();
  }
  // The same, for a call that a final kernel serves, which gives way only if it is withdrawn.
  bool poll_withdrawals() {
    return watch_ != nullptr &&
           watch_->withdrawal_stamp() != seen_withdrawal_stamp_.load(std::memory_order_relaxed) &&
           try_update();
  }
  // As poll(), but it looks now.
  bool refresh();

 private:
  Version& acquire_changing(Hold& hold);
  bool try_update();
  bool update();
  std::shared_ptr<const LoadedBuild> load_successor();
  void free_retired();

  const std::shared_ptr<const LoadedBuild>
      opened_;  // it has the device and the shipped values, which all share
  const Weights weights_;
  // A static op that is final changes only if it is withdrawn, which is too rare for its calls to pay for
  // holds.
  const bool frees_retired_;
  StoreWatch* const watch_;
  std::unique_ptr<Version> owned_current_;
  std::atomic<Version*> current_;
  std::atomic<std::int64_t> seen_stamp_ = 0, seen_withdrawal_stamp_ = 0;
  std::atomic<bool> has_retired_ = false;

  std::mutex mutex_;
  std::string fingerprint_;
  std::vector<std::unique_ptr<Version>> retired_;
};

}  // namespace autotune
