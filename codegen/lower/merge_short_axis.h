// A short last axis fills few vectors. Where it alone sets a tensor apart from the axis before it, as a
// group's channels or a small image's pixels do, the two can be walked as one.
#pragma once

#include "codegen/graph/graph.h"

namespace autotune::codegen {

bool has_short_axis_to_merge(const Graph& graph);

// A reduction then takes that axis last, and a broadcast takes it first, into a node that is added to
// `stored`.
Graph merge_short_axes(const Graph& graph, std::vector<NodeId>& stored);

}  // namespace autotune::codegen
