#include "runtime/execute/versions.h"

#include <algorithm>

#include "runtime/system/environment.h"

namespace autotune {
namespace {

// The list only grows, so it is walked with no lock.
std::atomic<Hold*> first_hold = nullptr;

bool is_held(const Version& version) {
  for (const Hold* hold = first_hold; hold != nullptr; hold = hold->next) {
    if (hold->version == &version) return true;
  }
  return false;
}

bool holds(const Bucket& bucket, std::span<const std::int64_t> sizes) {
  return box_holds(bucket.low, bucket.high, sizes);
}

bool overlap(const Bucket& a, const Bucket& b) {
  for (std::size_t i = 0; i < a.low.size(); ++i) {
    if (a.high[i] < b.low[i] || b.high[i] < a.low[i]) return false;
  }
  return true;
}

std::vector<std::int64_t> boxes_if_disjoint(const std::vector<Bucket>& buckets) {
  std::vector<std::int64_t> boxes;
  for (auto bucket = buckets.begin(); bucket != buckets.end(); ++bucket) {
    if (std::any_of(buckets.begin(), bucket, [&](const Bucket& other) { return overlap(*bucket, other); }))
      return {};
    boxes.insert(boxes.end(), bucket->low.begin(), bucket->low.end());
    boxes.insert(boxes.end(), bucket->high.begin(), bucket->high.end());
  }
  return boxes;
}

// A static op that is final has nothing more to learn from its store.
bool may_improve(const LoadedBuild& build) {
  const Manifest& manifest = build.manifest;
  return !build.origin.store.empty() && !manifest.build.is_plan() &&
         (!manifest.op.signature.symbols.empty() || manifest.buckets.front().provisional);
}

bool serves_withdrawn(const Store& store, const LoadedBuild& build) {
  for (std::size_t i = 0; i < build.routes.size(); ++i) {
    const RankedKernel& kernel = build.manifest.buckets[i].ranking[build.routes[i].rank];
    if (store.is_withdrawn(build.manifest.op.id, kernel)) return true;
  }
  return false;
}

// A bucket that is borrowed from an older build does not move `updated`.
bool is_same_build(const Manifest& a, const Manifest& b) {
  const auto is_same = [](const Bucket& one, const Bucket& other) {
    return one.details == other.details && one.ranking.size() == other.ranking.size();
  };
  return a.build.id == b.build.id && a.updated == b.updated &&
         std::ranges::equal(a.buckets, b.buckets, is_same);
}

}  // namespace

Version::Version(std::shared_ptr<const LoadedBuild> loaded, const Weights& weights, Version* older,
                 bool withdrawn)
    : build(std::move(loaded)),
      number(older != nullptr ? older->number + 1 : 0),
      is_withdrawn(withdrawn),
      packs(*build, weights, older != nullptr ? &older->packs : nullptr),
      disjoint_boxes_(boxes_if_disjoint(build->manifest.buckets)),
      by_bucket_(build->routes.size()) {
  const Signature& signature = build->manifest.op.signature;
  for (int symbol = 0; symbol < std::ssize(signature.symbols); ++symbol) {
    if (signature.only_spaces_elements(signature.symbols[symbol])) spacing_symbols_.push_back(symbol);
  }
}

const Route& Version::find_nearest_route(std::span<const std::int64_t> symbols) const {
  const std::size_t count = symbols.size();
  const Route* route = build->routes.data();
  for (std::span<const std::int64_t> rest = disjoint_boxes_; !rest.empty();
       rest = rest.subspan(2 * count), ++route) {
    if (box_holds(rest, rest.subspan(count), symbols)) return *route;
  }
  const std::vector<Bucket>& buckets = build->manifest.buckets;
  return build->routes[&find_bucket(buckets, symbols) - buckets.data()];
}

const char* Version::served_by(const Route& route, std::span<const std::int64_t> symbols) const {
  const Bucket& serving = bucket(route);
  if (!holds(serving, symbols)) return "distant";
  if (!serving.provisional) return "tuned";
  return serving.ranking[route.rank].time_ns > 0 ? "provisional" : "default";
}

Tally* Version::tally(const Route& route, std::span<const std::int64_t> symbols, const LoadedBuild& opened) {
  const auto fill = [&](std::atomic<Tally*>& place, std::span<const std::int64_t> sizes) {
    const StoredBuild& stored = build->manifest.build;
    Tally* tally = &Tally::of(opened.origin.store, {opened.manifest.op.id,
                                                    opened.manifest.op.name,
                                                    served_by(route, symbols),
                                                    stored.target,
                                                    stored.threads,
                                                    {sizes.begin(), sizes.end()}});
    place.store(tally, std::memory_order_release);
    return tally;
  };
  if (opened.origin.store.empty()) return nullptr;
  if (const Bucket& serving = bucket(route); holds(serving, symbols)) {
    std::atomic<Tally*>& place = by_bucket_[&route - build->routes.data()];
    Tally* known = place.load(std::memory_order_acquire);
    return known != nullptr ? known : fill(place, serving.tuned_at);
  }
  // The first call at some sizes stands for all that are near them.
  thread_local std::vector<std::int64_t> sizes;
  sizes.assign(symbols.begin(), symbols.end());
  for (const int symbol : spacing_symbols_) sizes[symbol] = bucket(route).tuned_at[symbol];
  for (std::atomic<Tally*>& place : distant_) {
    Tally* known = place.load(std::memory_order_acquire);
    if (known == nullptr) return fill(place, sizes);
    if (are_near(known->demand().sizes, sizes)) return known;
  }
  return nullptr;
}

Hold& Hold::take() {
  for (Hold* hold = first_hold; hold != nullptr; hold = hold->next) {
    if (!hold->is_taken && !hold->is_taken.exchange(true)) return *hold;
  }
  auto* made = new Hold;
  while (!first_hold.compare_exchange_weak(made->next, made)) {
  }
  return *made;
}

Versions::Versions(std::shared_ptr<const LoadedBuild> opened, Weights weights)
    : opened_(std::move(opened)),
      weights_(std::move(weights)),
      frees_retired_(may_improve(*opened_)),
      watch_(!opened_->origin.store.empty() && environment_switch("AUTOTUNE_WATCH", true)
                 ? &StoreWatch::of(opened_->origin.store)
                 : nullptr),
      owned_current_(std::make_unique<Version>(opened_, weights_)),
      current_(owned_current_.get()),
      fingerprint_(opened_->origin.fingerprint) {}

Version& Versions::acquire_changing(Hold& hold) {
  if (has_retired_.load(std::memory_order_relaxed)) [[unlikely]] {
    hold.version = nullptr;
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) free_retired();
  }
  // If it is still current after the hold is visible, then whoever retires it will see the hold.
  for (Version* version = current_.load(std::memory_order_relaxed);;) {
    hold.version = version;
    if (Version* now = current_; now != version) {
      version = now;
    } else {
      return *version;
    }
  }
}

bool Versions::try_update() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  seen_stamp_ = watch_->stamp();
  seen_withdrawal_stamp_ = watch_->withdrawal_stamp();
  return update();
}

bool Versions::refresh() {
  if (opened_->origin.store.empty()) return false;
  const std::lock_guard lock(mutex_);
  return update();
}

// Null if the store has nothing else that loads.
std::shared_ptr<const LoadedBuild> Versions::load_successor() {
  const BuildOrigin& origin = opened_->origin;
  // A model's steps look after themselves, so all that can change is whether its plan is withdrawn.
  if (opened_->manifest.build.is_plan())
    return serves_withdrawn(Store(origin.store), *opened_) ? nullptr : opened_;
  const profile::Span span("update", opened_->manifest.op.name);
  BuildRequest request = origin.request;
  request.only_routes = true;
  try {
    std::shared_ptr<const LoadedBuild> loaded =
        load_build(Store(origin.store), opened_->manifest.op.id, request);
    fingerprint_ = loaded->origin.fingerprint;
    return loaded;
  } catch (const Error&) {
    return nullptr;
  }
}

bool Versions::update() {
  const Version& serving = *owned_current_;
  try {
    const Store store(opened_->origin.store);
    if (op_fingerprint(store.root(), opened_->manifest.op.id) == fingerprint_) return false;
    const bool must_go = serving.is_withdrawn || serves_withdrawn(store, *serving.build);
    if (!must_go && !may_improve(*serving.build)) return false;
    std::shared_ptr<const LoadedBuild> loaded = load_successor();
    // Unless it was withdrawn, what is loaded still serves, whatever has become of the store.
    if (!loaded && (!must_go || serving.is_withdrawn)) return false;
    if (loaded && !serving.is_withdrawn && is_same_build(loaded->manifest, serving.build->manifest))
      return false;
    auto next =
        std::make_unique<Version>(loaded ? loaded : serving.build, weights_, owned_current_.get(), !loaded);
    retired_.push_back(std::move(owned_current_));
    owned_current_ = std::move(next);
  } catch (const std::exception&) {
    return false;
  }
  current_ = owned_current_.get();
  if (frees_retired_) free_retired();
  return true;
}

void Versions::free_retired() {
  std::erase_if(retired_, [](const auto& version) { return !is_held(*version); });
  has_retired_ = !retired_.empty();
}

}  // namespace autotune
