// Attention is worth keeping as one op: the generator then runs it a head at a time, with its scores in
// cache.
#pragma once

#include <map>
#include <set>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// Finds each product of two tensors that vary, whose result passes through a reduction and is then only the
// left operand of another such product with as many rows. By that second product, it gives the first and the
// nodes between them.
std::map<NodeId, std::set<NodeId>> find_attention(const Graph& graph);

}  // namespace autotune::codegen
