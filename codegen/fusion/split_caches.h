// Finds the outputs that only add to an input, so that a plan can let them grow in place.
#pragma once

#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

struct SplitCache {
  int input = 0;
  int output = 0;
  NodeId whole = 0;  // a Cat, of two Cats that each copy one part
};

// Gives each part of such an output a node of its own. The graph is then only fit to be cut.
std::vector<SplitCache> split_caches(Graph& graph);

}  // namespace autotune::codegen
