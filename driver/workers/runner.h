// Runs, checks and times candidates, inside the run worker.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "driver/measure/protocol.h"
#include "driver/workers/operands.h"
#include "runtime/kernel/library.h"

namespace autotune::driver {

class Runner {
 public:
  explicit Runner(RunSetup setup);

  RunReply answer(const RunRequest& request);

 private:
  struct Call {
    const KernelLibrary& library;
    const AutotuneKernelDescriptor& kernel;
    Tiling tiling;
    bool prepared = false;
  };

  Call load(const RunRequest& request);
  int packed_copies(const Call& call) const;
  RunReply run_checked(const Call& call, const RunRequest& request);
  RunReply run_timed(const Call& call, const RunRequest& request);

  RunSetup setup_;
  Operands operands_;
  AutotuneKernelContext context_;
  std::map<std::string, KernelLibrary> libraries_;
  std::map<std::string, std::int64_t> leaked_bytes_;  // by library
  std::unique_ptr<GuardedBuffer> workspace_;
  std::unique_ptr<GuardedBuffer> packed_;
  std::int64_t turn_ = 0;  // goes on from request to request, so that each starts on cold buffers
};

}  // namespace autotune::driver
