// A Graph as self-contained, versioned JSON: for manifests, and for other processes.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// One JSON object on one line. It marks the inputs that have a value, but does not hold the values.
std::string serialize_graph(const Graph& graph);

// The values that travel beside the text, in the order of their inputs.
std::vector<std::shared_ptr<const Tensor>> embedded_values(const Graph& graph);

// Gives back exactly the graph that was written. Throws BadInput if the text is damaged, is from a later
// release, or does not fit `values`.
Graph deserialize_graph(std::string_view text, const std::vector<std::shared_ptr<const Tensor>>& values = {});

}  // namespace autotune::codegen
