// A model's final round: whole runs decide between its pieces' finalists.
//
// A piece that is timed alone has the caches, the branch predictor and the threads to itself. Here each plan
// runs another finalist of every piece and each step is timed, so a few runs teach about all the pieces.
#pragma once

#include <span>
#include <vector>

#include "driver/measure/testbed.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

struct PlanOutcome {
  std::size_t winner = 0;       // the first finalist, unless another clearly beats it
  std::vector<double> call_ns;  // of each finalist, within a run
};

// `finalists` and the result have an entry for each of the model's units at these sizes. Nothing if the model
// does not run on samples, or lacks memory.
std::vector<PlanOutcome> run_plan_round(const Workload& model, Builder& builder, const SymbolValues& sizes,
                                        std::span<const std::vector<Built>> finalists, double seconds);

}  // namespace autotune::driver
