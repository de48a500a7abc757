#include "runtime/execute/packs.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/system/zeroed_memory.h"

namespace autotune {
namespace {

const void* largest_constant(const Signature& signature, void* const* args) {
  const auto largest = std::ranges::max_element(signature.inputs, {}, [](const TensorSpec& input) {
    return input.constant ? input.dense_bytes().upper() : -1;
  });
  return largest == signature.inputs.end() ? nullptr : args[largest - signature.inputs.begin()];
}

// An earlier pack of that weight with the same bytes, which any op may have made; or else this one.
std::shared_ptr<const Pack> shared_pack(const void* weight, std::shared_ptr<const Pack> pack) {
  static std::mutex mutex;
  static std::multimap<const void*, std::weak_ptr<const Pack>> packs;
  const std::lock_guard lock(mutex);
  if (std::has_single_bit(packs.size()))
    std::erase_if(packs, [](const auto& one) { return one.second.expired(); });
  for (auto [entry, end] = packs.equal_range(weight); entry != end;) {
    std::shared_ptr<const Pack> other = entry->second.lock();
    if (other && other->bytes == pack->bytes &&
        std::memcmp(other->memory.get(), pack->memory.get(), pack->bytes) == 0)
      return other;
    entry = other ? std::next(entry) : packs.erase(entry);
  }
  packs.emplace(weight, pack);
  return pack;
}

}  // namespace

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
    for (const std::shared_ptr<ShippedValue>& weight : weights_) {
      if (weight) while_packing.push_back(weight->lease());
    }
    const std::string& name = build_.manifest.op.name;
    const profile::Span span("pack", name);
    const std::size_t bytes = tiling.needs.packed_bytes;
    auto made = std::make_shared<const Pack>(zeroed_memory(bytes), bytes,
                                             profile::BufferLife("packed constants", name, bytes));
    check_kernel_status(descriptor.prepare(args, tiling.data(), made->memory.get(), &context), build_);
    made = shared_pack(largest_constant(build_.manifest.op.signature, args), std::move(made));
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
