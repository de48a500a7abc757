// The JSON form of a graph, as users write it.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "codegen/graph/expansions.h"
#include "codegen/graph/graph.h"

namespace autotune::codegen {

// Both throw BadInput with the source's name, the node and the cause. A graph with no name is left with none.
Graph read_graph_json(std::string_view text, std::string_view source_name);
Graph read_graph_document(const nlohmann::ordered_json& document, std::string_view source_name,
                          Expansions expansions = Expansions::Current);

}  // namespace autotune::codegen
