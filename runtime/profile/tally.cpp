#include "runtime/profile/tally.h"

#include <pthread.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/device/device_kinds.h"
#include "runtime/profile/profile.h"
#include "runtime/profile/recording.h"
#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"
#include "runtime/system/clock.h"
#include "runtime/system/cpu.h"
#include "runtime/system/environment.h"

namespace autotune {
namespace {

constexpr std::int64_t kSpoolingAllowanceNs = 10'000'000;
constexpr std::int64_t kTimeOverSpoolingTime = 1000;
constexpr std::size_t kMostMisses = 4096;
constexpr std::size_t kMostRewritesForNews = 32;

// The caller has its own result to report, and each step is of use without the others.
template <typename Step>
void attempt(const Step& step) noexcept {
  try {
    step();
  } catch (const std::exception&) {
    return;
  }
}

bool is_spooling_wanted() {
  static const bool kWanted = environment_switch("AUTOTUNE_PENDING", true);
  return kWanted;
}

bool takes_demands(const Store& store) { return is_spooling_wanted() && layout::readers_may_write(store); }

// A profile is handed on, so it has no kernel that the user wrote.
void save_for_profile(const std::string& folder, const std::string& op_id, OpCopy op) {
  if (is_users_kernel(op.source)) op.source.clear();
  save_op_copy(folder, op_id, op);
}

}  // namespace

class Tallies {
 public:
  // It is never destroyed, since threads may go on calling while the process exits.
  static Tallies& instance() {
    static Tallies* const kAll = [] {
      auto* made = new Tallies;
      pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                     [] { instance().start_child(); });
      std::atexit([] { instance().spool_at_exit(); });
      return made;
    }();
    return *kAll;
  }

  Tally& find(const std::string& store, const Demand& demand) {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Tally> made(new Tally(store, demand));
    const auto [place, is_new] = by_store_[store].try_emplace(demand.key(), std::move(made));
    count_ += is_new ? 1 : 0;
    return *place->second;
  }

  bool admits_miss() {
    const std::lock_guard lock(mutex_);
    return count_ < kMostMisses;
  }

  // A tuner finds provisional buckets by itself, so their counts can wait. Of the rest it must hear at once.
  void spool_for(Tally& tally) {
    const std::int64_t calls = tally.calls_.load(std::memory_order_relaxed);
    const bool is_news = tally.due_.exchange(calls + calls / 4 + 1, std::memory_order_relaxed) == 1 &&
                         (tally.demand_.reason == "miss" || tally.demand_.reason == "distant");
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (is_news && !lock) lock.lock();
    if (is_news && count_ > kMostRewritesForNews) return attempt([&] { append(tally); });
    const std::int64_t start = now_ns();
    if (!lock || (!is_news && spent_ns_ > kSpoolingAllowanceNs + (start - born_) / kTimeOverSpoolingTime))
      return;
    spool_all();
    spent_ns_ += now_ns() - start;
  }

 private:
  using ByKey = std::map<std::string, std::unique_ptr<Tally>>;

  // Counts that a store does not take are kept for the next time.
  void spool_all() noexcept {
    for (auto& entry : by_store_) attempt([&] { spool(Store(entry.first), entry.second); });
  }

  // Rewriting the list for each new demand would take time in the square of their number.
  static void append(Tally& tally) {
    const Store store(tally.store_);
    if (!takes_demands(store)) return;
    Demand total = tally.counted();
    append_spooled_demand(store, not_yet_spooled(tally, total));
    tally.spooled_ = std::move(total);
  }

  static Demand not_yet_spooled(const Tally& tally, Demand total) {
    total.calls -= tally.spooled_.calls;
    total.timed_calls -= tally.spooled_.timed_calls;
    total.timed_ns -= tally.spooled_.timed_ns;
    return total;
  }

  static void spool(const Store& store, ByKey& tallies) {
    std::map<std::string, Demand> added;
    std::vector<std::pair<Tally*, Demand>> totals;
    for (const auto& [key, tally] : tallies) {
      Demand total = tally->counted();
      tally->due_.store(std::max<std::int64_t>(2 * total.calls, 1), std::memory_order_relaxed);
      if (total.calls == tally->spooled_.calls) continue;
      added[key] = not_yet_spooled(*tally, total);
      totals.emplace_back(tally.get(), std::move(total));
    }
    if ((added.empty() && !has_appended_demands(store)) || !takes_demands(store)) return;
    edit_spooled_demands(store, [&](std::vector<Demand>& demands) {
      for (Demand& demand : demands) {
        if (const auto same = added.extract(demand.key())) demand.add_counts(same.mapped());
      }
      for (auto& [key, demand] : added) demands.push_back(std::move(demand));
    });
    for (auto& [tally, total] : totals) tally->spooled_ = std::move(total);
  }

  void spool_at_exit() {
    const std::lock_guard lock(mutex_);
    spool_all();
  }

  // The counts so far are the parent's to report.
  void start_child() {
    for (auto& [root, tallies] : by_store_) {
      for (auto& [key, tally] : tallies) {
        tally->calls_ = tally->timed_calls_ = tally->timed_ns_ = 0;
        tally->spooled_.calls = tally->spooled_.timed_calls = tally->spooled_.timed_ns = 0;
        tally->due_ = 1;
      }
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::map<std::string, ByKey> by_store_;
  std::size_t count_ = 0;
  const std::int64_t born_ = now_ns();
  std::int64_t spent_ns_ = 0;
};

Tally& Tally::of(const std::string& store, const Demand& demand) {
  return Tallies::instance().find(store, demand);
}

void Tally::spool() noexcept { Tallies::instance().spool_for(*this); }

Demand Tally::counted() const {
  Demand total = demand_;
  total.calls = calls_;
  total.timed_calls = timed_calls_;
  total.timed_ns = timed_ns_;
  return total;
}

void note_demand(const Store& store, const Demand& demand, const OpCopy* op) noexcept {
  if (op != nullptr) {
    attempt([&] {
      if (is_spooling_wanted() && access(store.root().c_str(), F_OK) != 0) store.create();
      if (takes_demands(store)) save_op_copy(spool_folder(store), demand.op_id, *op);
    });
    attempt([&] {
      if (profile::is_on()) save_for_profile(profile::folder(), demand.op_id, *op);
    });
  }
  attempt([&] {
    Tally& tally = Tally::of(store.root(), demand);
    tally.count_call();
    if (profile::is_on())
      profile::with_recording([&](profile::Recording& recording) { recording.count_pending(tally, 0); });
  });
}

void note_miss(const Store& store, const Miss& miss) noexcept {
  profile::note_failure("miss", miss.name);
  attempt([&] {
    if (!Tallies::instance().admits_miss()) return;
    Demand demand{
        miss.op_id,   miss.name, "miss",        device_kind(miss.device).portable_target(miss.device_id),
        miss.threads, {},        this_machine()};
    if (demand.op_id.empty())
      demand.op_id = is_hash(miss.name) ? miss.name : store.resolve(miss.name).value_or("");
    note_demand(store, demand, miss.op);
  });
}

void export_op_of(const Tally& tally, const std::string& folder) {
  const Store store(tally.store());
  const std::string& op_id = tally.demand().op_id;
  if (op_id.empty() || has_op_copy(folder, op_id)) return;
  for (Manifest& manifest : store.builds(op_id)) {
    OpCopy copy{std::move(manifest.op.source), write_signature(manifest.op.signature)};
    for (const std::string& checksum : manifest.op.values) {
      if (auto bytes = try_read_file(store.value_path(op_id, checksum)))
        copy.values.push_back(std::move(*bytes));
    }
    if (copy.values.size() == manifest.op.values.size())
      return save_for_profile(folder, op_id, std::move(copy));
  }
}

}  // namespace autotune
