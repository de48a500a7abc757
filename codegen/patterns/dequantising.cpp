#include "codegen/patterns/dequantising.h"

#include <algorithm>

namespace autotune::codegen {

std::vector<bool> find_plain_constants(const Graph& graph) {
  std::vector<bool> found;
  found.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) {
    const bool varies = (node.op == Primitive::Input && !graph.signature.inputs[node.input].constant) ||
                        node.op == Primitive::SizeValue || node.op == Primitive::Matmul ||
                        is_reduction(node.op) || is_line(node.op);
    found.push_back(!varies && std::ranges::all_of(node.args, [&](NodeId arg) { return found[arg]; }));
  }
  return found;
}

std::vector<bool> find_dequantising(const Graph& graph) {
  enum class Step : std::uint8_t { None, Widened, Centred, Scaled };
  const std::vector<bool> is_constant = find_plain_constants(graph);
  std::vector<Step> steps;
  const auto is_blockwise = [&](const Node& node) {
    return node.op == Primitive::Gather && is_constant[node.args[1]];
  };
  const auto step_of = [&](const Node& node) {
    if (node.args.empty()) return Step::None;
    const Step before = steps[node.args[0]];
    const NodeId other = node.args.back();
    const bool is_parameter =
        is_constant[other] || graph.nodes[other].op == Primitive::Expand || is_blockwise(graph.nodes[other]);
    if (node.op == Primitive::Convert && byte_size(node.dtype) > 1)
      return is_byte(graph.nodes[other].dtype) ? Step::Widened : before;
    if (before == Step::None || before == Step::Scaled || !is_parameter) return Step::None;
    if (node.op == Primitive::Sub && before == Step::Widened) return Step::Centred;
    return node.op == Primitive::Mul ? Step::Scaled : Step::None;
  };
  steps.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) steps.push_back(step_of(node));

  std::vector<bool> found(graph.nodes.size());
  for (auto id = std::ssize(graph.nodes) - 1; id >= 0; --id) {
    if (steps[id] != Step::None) found[id] = true;
    for (const NodeId arg : graph.nodes[id].args) {
      const Node& operand = graph.nodes[arg];
      if (found[id] && (is_constant[arg] || is_blockwise(operand)) && operand.op != Primitive::Input)
        found[arg] = true;
    }
  }
  return found;
}

}  // namespace autotune::codegen
