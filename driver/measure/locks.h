// Locks among processes and threads, whose waits can be cancelled.
#pragma once

#include <sys/types.h>

#include <string>

#include "driver/core/settings.h"

namespace autotune::driver {

// Ends with its holder, however that ends.
class WaitingLock {
 public:
  // Notes `waiting_note` if it has to wait. Throws Unavailable if the file cannot be locked.
  WaitingLock(const std::string& path, const Settings& settings, const std::string& waiting_note,
              mode_t mode = 0600);
  ~WaitingLock();
  WaitingLock(const WaitingLock&) = delete;
  WaitingLock& operator=(const WaitingLock&) = delete;

 private:
  int descriptor_ = -1;
};

// Held by whatever times kernels on this machine, whichever user or store it works for.
// $AUTOTUNE_TIMING_LOCK names another file.
WaitingLock lock_machine(const Settings& settings);

}  // namespace autotune::driver
