// A kernel's constant inputs, as each of a build's routes wants them packed.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

#include "runtime/load/loaded_build.h"
#include "runtime/profile/profile.h"

namespace autotune {

// What a kernel's `prepare` made of its constants.
struct Pack {
  std::shared_ptr<void> memory;
  std::size_t bytes;
  profile::BufferLife life;
};

// For each input of a model's step, the weight that it is, or null. Empty for any other kernel.
using Weights = std::vector<std::shared_ptr<ShippedValue>>;

// Buckets may pack differently, and a process may only ever meet one of them, so each packs at its first
// call. A weight stays in memory after that only if some route reads it as it is.
class Packs {
 public:
  // Shares the packs of `older` that this build's routes can use. Throws WorkFailed.
  Packs(const LoadedBuild& build, const Weights& weights, Packs* older);

  // Null if the route packs nothing. Throws WorkFailed.
  const void* packed(const Route& route, const Tiling& tiling, void* const* args,
                     const AutotuneKernelContext& context) {
    if (tiling.needs.packed_bytes <= 0) return nullptr;
    const void* known = by_route_[&route - build_.routes.data()].load(std::memory_order_acquire);
    return known != nullptr ? known : pack(route, tiling, args, context);
  }

 private:
  // The name of a layout; or else a library, which is loaded once for all builds, and its knobs.
  using Layout = std::variant<std::string, std::pair<const KernelLibrary*, std::vector<std::int64_t>>>;

  static Layout layout_of(const Route& route);
  bool is_spared(int input) const;
  const void* pack(const Route& route, const Tiling& tiling, void* const* args,
                   const AutotuneKernelContext& context);

  const LoadedBuild& build_;
  std::vector<std::atomic<const void*>> by_route_;
  std::mutex mutex_;
  std::map<Layout, std::shared_ptr<const Pack>> by_layout_;
  Weights weights_;
  std::vector<ShippedValue::Lease> leases_;  // for each input
};

}  // namespace autotune
