#include "codegen/lower/merge_short_axis.h"

#include <algorithm>
#include <utility>

#include "codegen/lower/expand_nodes.h"

namespace autotune::codegen {
namespace {

constexpr std::int64_t kLongestShortAxis = 64;

// Of a reduction or a broadcast between a small shape and a large one: the shape that has the large one's
// last dimensions, and the small one's others. Nothing unless it lies strictly between them.
std::optional<Shape> shape_between(const std::vector<Node>& nodes, const Node& node) {
  const bool reduces = node.op == Primitive::Sum || node.op == Primitive::Amax || node.op == Primitive::Amin;
  if (!reduces && node.op != Primitive::Expand) return std::nullopt;
  const Shape& from = nodes[node.args[0]].shape;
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
                             [&](const Node& node) { return shape_between(graph.nodes, node).has_value(); });
}

Graph merge_short_axes(const Graph& graph, std::vector<NodeId>& stored) {
  return expand_nodes(graph, [&](Node& node, std::vector<Node>& earlier) {
    const std::optional<Shape> between = shape_between(earlier, node);
    if (!between) return;
    Node first = node;
    first.shape = *between;
    std::erase_if(first.dims, [&](int dim) { return (*between)[dim] != 1; });
    std::erase_if(node.dims, [&](int dim) { return (*between)[dim] == 1; });
    node.args = {stored.emplace_back(static_cast<NodeId>(earlier.size()))};
    earlier.push_back(std::move(first));
  });
}

}  // namespace autotune::codegen
