#include "codegen/lower/merge_short_axis.h"

#include <algorithm>
#include <utility>

namespace autotune::codegen {
namespace {

constexpr std::int64_t kLongestShortAxis = 64;

// Of a reduction or a broadcast between a small shape and a large one: the shape that has the large one's
// last dimensions, and the small one's others. Nothing unless it lies strictly between them.
std::optional<Shape> shape_between(const Graph& graph, const Node& node) {
  const bool reduces = node.op == Primitive::Sum || node.op == Primitive::Amax || node.op == Primitive::Amin;
  if (!reduces && node.op != Primitive::Expand) return std::nullopt;
  const Shape& from = graph.nodes[node.args[0]].shape;
  const Shape &small = reduces ? node.shape : from, &large = reduces ? from : node.shape;
  Shape between = small;
  auto dim = std::ssize(small);
  while (dim > 0 && small[dim - 1] == 1) --dim, between[dim] = large[dim];
  const auto run = element_count({large.begin() + dim, large.end()}).constant();
  const bool is_short = run && *run > 1 && *run <= kLongestShortAxis;
  return is_short && dim > 0 && between != large ? std::optional(between) : std::nullopt;
}

}  // namespace

bool has_short_axis_to_merge(const Graph& graph) {
  return std::ranges::any_of(graph.nodes,
                             [&](const Node& node) { return shape_between(graph, node).has_value(); });
}

Graph merge_short_axes(const Graph& graph, std::vector<NodeId>& stored) {
  Graph merged = graph;
  std::vector<NodeId> new_ids;
  for (Node& node : std::exchange(merged.nodes, {})) {
    const std::optional<Shape> between = shape_between(graph, node);
    for (NodeId& arg : node.args) arg = new_ids[arg];
    if (between) {
      Node first = node;
      first.shape = *between;
      std::erase_if(first.dims, [&](int dim) { return (*between)[dim] != 1; });
      std::erase_if(node.dims, [&](int dim) { return (*between)[dim] == 1; });
      node.args = {stored.emplace_back(static_cast<NodeId>(merged.nodes.size()))};
      merged.nodes.push_back(std::move(first));
    }
    new_ids.push_back(static_cast<NodeId>(merged.nodes.size()));
    merged.nodes.push_back(std::move(node));
  }
  for (NodeId& result : merged.results) result = new_ids[result];
  return merged;
}

}  // namespace autotune::codegen
