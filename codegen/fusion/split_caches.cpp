#include "codegen/fusion/split_caches.h"

#include <map>
#include <utility>

namespace autotune::codegen {
namespace {

// By their Cat. The input must have no other reader, since its layout becomes the output's.
std::map<NodeId, SplitCache> find_caches(const Graph& graph) {
  std::vector<int> readers(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    for (const NodeId arg : node.args) ++readers[arg];
  }
  for (const NodeId result : graph.results) ++readers[result];

  std::map<NodeId, SplitCache> found;
  for (int output = 0; output < std::ssize(graph.results); ++output) {
    const Node& cat = graph.nodes[graph.results[output]];
    if (cat.op != Primitive::Cat || cat.args.size() != 2 || readers[cat.args[0]] != 1) continue;
    const Node& past = graph.nodes[cat.args[0]];
    if (past.op != Primitive::Input || past.shape[cat.dims[0]].constant()) continue;
    const TensorSpec& spec = graph.signature.outputs[output];
    if (spec.dtype == graph.signature.inputs[past.input].dtype &&
        spec.strides == row_major_strides(spec.shape))
      found.try_emplace(graph.results[output], SplitCache{past.input, output});
  }
  return found;
}

}  // namespace

std::vector<SplitCache> split_caches(Graph& graph) {
  const std::map<NodeId, SplitCache> found = find_caches(graph);
  std::vector<SplitCache> caches;
  std::vector<Node> nodes;
  std::vector<NodeId> moved;
  moved.reserve(graph.nodes.size());
  for (Node& node : graph.nodes) {
    for (NodeId& arg : node.args) arg = moved[arg];
    if (const auto cache = found.find(static_cast<NodeId>(moved.size())); cache != found.end()) {
      for (NodeId& part : node.args) {
        Node copy = node;
        copy.shape = nodes[part].shape;
        copy.args = {std::exchange(part, static_cast<NodeId>(nodes.size()))};
        nodes.push_back(std::move(copy));
      }
      caches.emplace_back(cache->second).whole = static_cast<NodeId>(nodes.size());
    }
    moved.push_back(static_cast<NodeId>(nodes.size()));
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
  for (NodeId& result : graph.results) result = moved[result];
  return caches;
}

}  // namespace autotune::codegen
