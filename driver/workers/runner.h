// Runs, checks and times candidates on one kind of device, inside the run worker.
#pragma once

#include <memory>

#include "driver/measure/protocol.h"

namespace autotune::driver {

class Runner {
 public:
  virtual ~Runner() = default;

  // What it throws counts as the candidate's crash.
  virtual RunReply answer(const RunRequest& request) = 0;
};

// These throw Unavailable.
std::unique_ptr<Runner> make_host_runner(RunSetup setup);
std::unique_ptr<Runner> make_cuda_runner(RunSetup setup);

}  // namespace autotune::driver
