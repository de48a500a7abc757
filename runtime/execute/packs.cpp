#include "runtime/execute/packs.h"

#include <algorithm>

#include "runtime/system/zeroed_memory.h"

namespace autotune {

Packs::Packs(const LoadedBuild& build, const Weights& weights, Packs* older)
    : build_(build), by_route_(build.routes.size()), weights_(weights) {
  if (older != nullptr) {
    const std::lock_guard lock(older->mutex_);
    for (const Route& route : build_.routes) {
      const auto found = route.library ? older->by_layout_.find(layout_of(route)) : older->by_layout_.end();
      if (found != older->by_layout_.end()) by_layout_.insert(*found);
    }
  }
  leases_.resize(weights.size());
  for (int input = 0; input < std::ssize(weights); ++input) {
    if (!weights[input]) continue;
    if (!is_spared(input)) {
      leases_[input] = weights[input]->lease();
    } else if (by_layout_.empty()) {
      leases_[input] = weights[input]->lease_if_in_memory();
    }
  }
}

Packs::Layout Packs::layout_of(const Route& route) {
  const char* name = route.library->descriptor().packing;
  return name != nullptr ? Layout(name) : Layout(std::pair(route.library.get(), route.knobs));
}

bool Packs::is_spared(int input) const {
  return std::ranges::all_of(build_.routes, [&](const Route& route) { return route.library->spares(input); });
}

const void* Packs::pack(const Route& route, const Tiling& tiling, void* const* args,
                        const AutotuneKernelContext& context) {
  const AutotuneKernelDescriptor& descriptor = route.library->descriptor();
  if (descriptor.prepare == nullptr) return nullptr;
  const Layout layout = layout_of(route);
  std::unique_lock lock(mutex_);
  if (!by_layout_.contains(layout)) {
    // Unlocked, since a host's pool may run another call on this thread. If two race, the first pack stays.
    lock.unlock();
    std::vector<ShippedValue::Lease> while_packing;
    ShippedValue* largest = nullptr;
    for (const std::shared_ptr<ShippedValue>& weight : weights_) {
      if (!weight) continue;
      while_packing.push_back(weight->lease());
      if (largest == nullptr || weight->size() > largest->size()) largest = weight.get();
    }
    const std::string& name = build_.manifest.op.name;
    const profile::Span span("pack", name);
    const std::size_t bytes = tiling.needs.packed_bytes;
    auto made = std::make_shared<const Pack>(zeroed_memory(bytes), bytes,
                                             profile::BufferLife("packed constants", name, bytes));
    check_kernel_status(descriptor.prepare(args, tiling.data(), made->memory.get(), &context), build_);
    if (largest != nullptr) made = largest->share(std::move(made));
    lock.lock();
    by_layout_.try_emplace(layout, std::move(made));
    for (int input = 0; input < std::ssize(leases_); ++input) {
      if (is_spared(input)) leases_[input] = nullptr;
    }
  }
  const void* memory = by_layout_.at(layout)->memory.get();
  by_route_[&route - build_.routes.data()].store(memory, std::memory_order_release);
  return memory;
}

}  // namespace autotune
