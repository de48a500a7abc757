// Runs a workload once on the caller's tensors, in a worker.
#pragma once

#include <string>
#include <vector>

#include "driver/core/buckets.h"
#include "driver/results/choose_kernel.h"
#include "driver/tensor_files/tensor_files.h"
#include "driver/workload/read_op.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

struct BoundInputs {
  std::vector<Tensor> tensors;  // one for each of the op's inputs, those that ship with it included
  SymbolValues sizes;
};

// Checks each tensor's dtype and shape, and finds the symbols from the shapes; `dims` gives those that no
// shape settles. Tensors that the op does not take are ignored. Throws BadInput.
BoundInputs bind_inputs(const Op& op, GivenInputs given, const Dims& dims = {});

struct RunResult {
  std::vector<NamedTensor> outputs;
  SymbolValues sizes;
  tuner::Config config;
  std::string origin;  // of the config: "rank:1", "default"...
};

// Throws WorkFailed if the kernel reports an error.
RunResult run(const Workload& workload, const Settings& settings, GivenInputs inputs,
              const ConfigChoice& choice = {}, const Dims& dims = {});

}  // namespace autotune::driver
