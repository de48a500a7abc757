// Rewrites of a graph in which a node may become several.
#pragma once

#include <utility>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// Calls expand(node, earlier) for each node in order, with its operands as places in `earlier`. It may add
// nodes there, and change the node to use them.
template <typename Expand>
Graph expand_nodes(Graph graph, Expand expand) {
  std::vector<NodeId> new_ids;
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (NodeId& arg : node.args) arg = new_ids[arg];
    expand(node, graph.nodes);
    new_ids.push_back(static_cast<NodeId>(graph.nodes.size()));
    graph.nodes.push_back(std::move(node));
  }
  for (NodeId& result : graph.results) result = new_ids[result];
  return graph;
}

}  // namespace autotune::codegen
