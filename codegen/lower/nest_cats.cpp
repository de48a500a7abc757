#include "codegen/lower/nest_cats.h"

#include <algorithm>
#include <utility>

#include "codegen/lower/expand_nodes.h"

namespace autotune::codegen {
namespace {

// Adds a Cat for each run of the node's parts, and returns them.
std::vector<NodeId> add_groups(const Node& cat, std::vector<Node>& nodes) {
  std::vector<NodeId> groups;
  const int dim = cat.dims[0];
  for (auto first = cat.args.begin(); first != cat.args.end();) {
    const auto end = first + std::min<std::ptrdiff_t>(kMostCatParts, cat.args.end() - first);
    Node group{
        .op = Primitive::Cat, .dtype = cat.dtype, .shape = cat.shape, .args = {first, end}, .dims = cat.dims};
    group.shape[dim] = 0;
    for (; first != end; ++first) group.shape[dim] = group.shape[dim] + nodes[*first].shape[dim];
    groups.push_back(static_cast<NodeId>(nodes.size()));
    nodes.push_back(std::move(group));
  }
  return groups;
}

}  // namespace

Graph nest_long_cats(const Graph& graph) {
  return expand_nodes(graph, [](Node& node, std::vector<Node>& earlier) {
    while (node.op == Primitive::Cat && node.args.size() > kMostCatParts)
      node.args = add_groups(node, earlier);
  });
}

}  // namespace autotune::codegen
