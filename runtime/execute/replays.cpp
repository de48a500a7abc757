#include "runtime/execute/replays.h"

#include <algorithm>

namespace autotune {

void Replays::run(const Device& device, Key key, void* stream, const std::function<void(void*)>& queue) {
  constexpr std::size_t kMostKnown = 16;
  std::unique_lock lock(mutex_);
  if (const auto found = std::ranges::find(known_, key, &Known::key); found != known_.end()) {
    known_.splice(known_.begin(), known_, found);
    if (!std::exchange(found->was_recorded, true)) found->recording = device.record(queue);
    if (found->recording) return found->recording->replay(stream);
  } else {
    if (known_.size() == kMostKnown) known_.pop_back();
    known_.push_front({std::move(key)});
  }
  lock.unlock();
  queue(stream);
}

}  // namespace autotune
