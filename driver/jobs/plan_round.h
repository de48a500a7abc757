// A model's final round: whole runs decide between its pieces' finalists.
//
// A piece that is timed alone has the caches, the branch predictor and the threads to itself. Here each plan
// runs another finalist of every piece and each step is timed, so a few runs teach about all the pieces.
#pragma once

#include <span>
#include <vector>

#include "driver/measure/testbed.h"
#include "driver/results/result.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

struct PlanOutcome {
  std::size_t winner = 0;       // the first finalist, unless another clearly beats it
  std::vector<double> call_ns;  // of each finalist, within a run
};

// A piece's rank 1, with its library kept by the model's builder. If it `competes`, also its next ranks, and
// its default if a search has verified that.
std::vector<RankedResult> plan_finalists(Builder& builder, const TuneResult& result, bool competes,
                                         const std::optional<RankedResult>& usual);

// Commits the piece's result again, with `winner` as its rank 1.
TuneResult promote(const Builder& piece, const SymbolValues& sizes, TuneResult result,
                   const RankedResult& winner);

// `finalists` and the result have an entry for each of the model's units at these sizes. Nothing if the model
// does not run on samples, or lacks memory.
std::vector<PlanOutcome> run_plan_round(const Workload& model, Builder& builder, const SymbolValues& sizes,
                                        std::span<const std::vector<Built>> finalists, double seconds);

}  // namespace autotune::driver
