// A kernel's constant inputs, as each of a build's routes wants them packed.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/base/aligned_buffer.h"
#include "runtime/load/loaded_build.h"
#include "runtime/profile/profile.h"

namespace autotune {

// Buckets may pack differently, and a process may only ever meet one of them, so each packs at its first
// call.
class Packs {
 public:
  explicit Packs(const LoadedBuild& build) : build_(build), by_route_(build.routes.size()) {}

  // Null if the route packs nothing. Throws WorkFailed.
  const void* packed(const Route& route, const Tiling& tiling, void* const* args,
                     const AutotuneKernelContext& context) {
    if (tiling.needs.packed_bytes <= 0) return nullptr;
    const void* known = by_route_[&route - build_.routes.data()].load(std::memory_order_acquire);
    return known != nullptr ? known : pack(route, tiling, args, context);
  }

  // Shares those of `older` that this build's routes can use.
  void inherit(Packs& older);

 private:
  struct Pack {
    AlignedBuffer memory;
    profile::BufferLife life;
  };
  // A library is loaded once, so the descriptor is the same in each build that has the library.
  using Config = std::pair<const AutotuneKernelDescriptor*, std::vector<std::int64_t>>;

  const void* pack(const Route& route, const Tiling& tiling, void* const* args,
                   const AutotuneKernelContext& context);

  const LoadedBuild& build_;
  std::vector<std::atomic<const void*>> by_route_;
  std::mutex mutex_;
  std::map<Config, std::shared_ptr<const Pack>> by_config_;
};

}  // namespace autotune
