#include "codegen/graph/channels_last.h"

#include <algorithm>

namespace autotune::codegen {
namespace {

bool brings_last_to_second(std::vector<int> dims) {
  std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  return std::ranges::is_sorted(dims);
}

}  // namespace

std::vector<bool> find_channels_last(const Graph& graph) {
  std::vector<bool> found;
  const auto is_channels_last = [&](const Node& node) -> bool {
    if (node.shape.size() < 3) return false;
    switch (node.op) {
      case Primitive::Input:
        return node.shape[1] != 1 && graph.signature.inputs[node.input].strides[1] == 1;
      case Primitive::Permute:
        return !found[node.args[0]] && brings_last_to_second(node.dims);
      case Primitive::Reshape:
        return found[node.args[0]] && std::equal(node.shape.begin(), node.shape.begin() + 2,
                                                 graph.nodes[node.args[0]].shape.begin());
      case Primitive::Matmul:
        return false;
      default:
        return std::ranges::any_of(node.args, [&](NodeId arg) { return found[arg]; });
    }
  };
  found.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) found.push_back(is_channels_last(node));
  return found;
}

Shape channels_last_strides(const Shape& shape) {
  Shape moved = shape;
  std::rotate(moved.begin() + 1, moved.begin() + 2, moved.end());
  Shape strides = row_major_strides(moved);
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());
  return strides;
}

}  // namespace autotune::codegen
