// Finds attention in a graph, however it is spelt: a product whose result, the scores, only feeds others.
#pragma once

#include <set>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// All that follows from a product of two tensors that vary, up to the next such products.
struct ScoreRegion {
  NodeId scores = 0;
  std::set<NodeId> inner;     // the scores among them
  std::set<NodeId> products;  // each has an inner node as its left operand
  bool reduces = false;       // as a softmax does
  bool has_result = false;    // one of its rows' statistics is a result of the graph
};

// Regions that reduce, and those that feed the same products, as in a backward pass. If none reduces, the
// others. No region's scores are another's product.
std::vector<ScoreRegion> find_attention(const Graph& graph);

}  // namespace autotune::codegen
