#include "runtime/execute/packs.h"

#include "runtime/base/aligned_buffer.h"

namespace autotune {

const void* Packs::pack(const Route& route, const Tiling& tiling, void* const* args,
                        const AutotuneKernelContext& context) {
  const AutotuneKernelDescriptor& descriptor = route.library->descriptor();
  if (descriptor.prepare == nullptr) return nullptr;
  const Config config(&descriptor, route.knobs);
  std::unique_lock lock(mutex_);
  if (!by_config_.contains(config)) {
    // Unlocked, since a host's pool may run another call on this thread. If two race, the first pack stays.
    lock.unlock();
    const std::string& name = build_.manifest.op.name;
    const profile::Span span("pack", name);
    const std::size_t bytes = tiling.needs.packed_bytes;
    auto made =
        std::make_shared<Pack>(AlignedBuffer(bytes), profile::BufferLife("packed constants", name, bytes));
    check_kernel_status(descriptor.prepare(args, tiling.data(), made->memory.data(), &context), build_);
    lock.lock();
    by_config_.try_emplace(config, std::move(made));
  }
  const void* memory = by_config_.at(config)->memory.data();
  by_route_[&route - build_.routes.data()].store(memory, std::memory_order_release);
  return memory;
}

void Packs::inherit(Packs& older) {
  const std::lock_guard lock(older.mutex_);
  for (const Route& route : build_.routes) {
    const auto found = older.by_config_.find({&route.library->descriptor(), route.knobs});
    if (found != older.by_config_.end()) by_config_.insert(*found);
  }
}

}  // namespace autotune
