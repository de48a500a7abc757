// A plan's runs on an accelerator, each kept as one launch for as long as its addresses come back.
#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "runtime/device/device.h"

namespace autotune {

class Replays {
 public:
  // All that decides what a run launches: its addresses, its sizes and the versions of its kernels.
  using Key = std::vector<std::int64_t>;

  // Does what `queue(stream)` does. A key is recorded when it comes a second time, so that calls which never
  // repeat do not pay for it.
  void run(const Device& device, Key key, void* stream, const std::function<void(void* stream)>& queue);

 private:
  struct Known {
    Key key;
    bool was_recorded = false;
    std::unique_ptr<Device::Recording> recording;
  };

  std::mutex mutex_;
  std::list<Known> known_;  // the latest first
};

}  // namespace autotune
