// What a request names, loaded into the run worker at its sizes: a library, or a plan of libraries.
#pragma once

#include <map>
#include <memory>

#include "driver/measure/protocol.h"
#include "runtime/device/device.h"
#include "runtime/load/library.h"

namespace autotune::driver {

// The functions return a kernel's status.
class LoadedCandidate {
 public:
  virtual ~LoadedCandidate() = default;

  // It may be called if `needs` has packed bytes.
  virtual int prepare(void* const* /*args*/, void* /*packed*/, const AutotuneKernelContext& /*context*/) {
    return AUTOTUNE_KERNEL_OK;
  }
  virtual int run(void* const* args, void* workspace, const void* packed,
                  const AutotuneKernelContext& context) = 0;
  // Whether it claims not to read this argument once it is prepared.
  virtual bool spares(int /*argument*/) const { return false; }

  AutotuneKernelNeeds needs{};
  std::vector<double> steps_ns;  // of its latest run, if the request asks for those
};

class Candidates {
 public:
  Candidates(std::vector<std::int64_t> symbols, std::shared_ptr<const Device> device)
      : symbols_(std::move(symbols)), device_(std::move(device)) {}

  // It lasts until the next call. Throws WorkFailed.
  LoadedCandidate& load(const RunRequest& request);

 private:
  std::vector<std::int64_t> symbols_;
  std::shared_ptr<const Device> device_;
  std::map<std::string, KernelLibrary> libraries_;
  std::unique_ptr<LoadedCandidate> latest_library_;
  std::map<std::string, std::unique_ptr<LoadedCandidate>> plans_;  // each keeps its packed weights
};

}  // namespace autotune::driver
