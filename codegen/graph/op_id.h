// The identity of what an op computes.
#pragma once

#include <string>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// 32 hex digits. It covers structure, attributes, dtypes, shapes, strides, symbols' ranges, the order of
// inputs and outputs, and embedded values. It ignores every name (of the graph, its values and its symbols),
// the order of nodes, and sample ranges. Stores depend on it, so the recipe is frozen.
std::string op_id(const Graph& graph);

}  // namespace autotune::codegen
