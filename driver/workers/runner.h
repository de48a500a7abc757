// Runs, checks and times candidates on one kind of device, inside the run worker.
#pragma once

#include <map>
#include <memory>
#include <string>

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

using RunnerMakers = std::map<std::string, decltype(&make_host_runner)>;  // by device

// Answers the parent's requests, of which the first is a RunSetup, until it leaves.
[[noreturn]] void serve_runs(const std::string& scratch_folder, const RunnerMakers& makers);

}  // namespace autotune::driver
