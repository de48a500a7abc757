// What commands print of a model that was cut.
#pragma once

#include <vector>

#include "driver/jobs/bench.h"
#include "driver/results/result.h"

namespace autotune::cli {

// A table of its pieces, and the nodes that were left out, by cause.
void print_model_result(const driver::TuneResult& result);
void print_piece_times(const driver::BenchedConfig& config);

}  // namespace autotune::cli
