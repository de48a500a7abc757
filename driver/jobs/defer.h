// Verifies ops' default kernels and commits them untimed, so that they run now and wait in the store to be
// tuned.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "driver/core/settings.h"
#include "driver/op/op.h"
#include "driver/results/result.h"

namespace autotune::driver {

struct DeferredOp {
  const Op* op = nullptr;
  SymbolValues sizes;  // of every symbol: where it will be tuned
  int calls = 1;       // in one run of its model, which weighs it among the pending ops
};

struct Deferral {
  std::optional<TuneResult> result;  // `cached` if the store had a kernel for these sizes, which is kept
  std::string failure;               // why there is no result
};

// One for each op, in order. They compile side by side, and one that fails does not stop the others.
std::vector<Deferral> defer(std::span<const DeferredOp> ops, const Settings& settings);

}  // namespace autotune::driver
