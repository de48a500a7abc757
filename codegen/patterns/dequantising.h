// Finds where a graph turns bytes back into the numbers that they stand for.
#pragma once

#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// For each node, whether it is computed element by element from `constant` inputs and numbers alone.
std::vector<bool> find_plain_constants(const Graph& graph);

// For each node, whether it is a step of (code - zero point) x scale, or a constant that one of those reads.
// Such a value is larger than its codes and costs little, so whatever reads it should compute it.
std::vector<bool> find_dequantising(const Graph& graph);

}  // namespace autotune::codegen
