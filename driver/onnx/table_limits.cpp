#include "driver/onnx/table_limits.h"

#include <algorithm>

namespace autotune::driver::onnx {
namespace {

using codegen::Primitive;

// The greatest element of a node that holds positions, or one number, none of them negative.
struct Greatest {
  Size value;
  bool is_uniform = false;
};

using Known = std::vector<std::optional<Greatest>>;

std::optional<Greatest> greatest_of(const codegen::Graph& graph, const codegen::Node& node,
                                    const Known& known) {
  if (!is_integer(node.dtype)) return std::nullopt;
  const auto operand = [&](std::size_t i) { return known[node.args[i]]; };
  const auto uniform = [](const Size& value) {
    const bool is_a_position = value.lower() >= 0 && value.upper() <= INT32_MAX;
    return is_a_position ? std::optional(Greatest{value, true}) : std::nullopt;
  };
  switch (node.op) {
    case Primitive::Constant:
      return uniform(node.integer);
    case Primitive::SizeValue:
      return uniform(node.size);
    case Primitive::Iota:
      return Greatest{node.shape[0] - 1};
    case Primitive::Reshape:
    case Primitive::Expand:
    case Primitive::Permute:
    case Primitive::Convert:
      return operand(0);
    case Primitive::Add:
      if (!operand(0) || !operand(1) || !(operand(0)->is_uniform || operand(1)->is_uniform))
        return std::nullopt;
      return Greatest{operand(0)->value + operand(1)->value,
                      operand(0)->is_uniform && operand(1)->is_uniform};
    case Primitive::Where: {
      // As in wrapping a negative index, which a position never is.
      const codegen::Node& test = graph.nodes[node.args[0]];
      const bool is_never = test.op == Primitive::Lt && known[test.args[0]] && known[test.args[1]] &&
                            known[test.args[1]]->value == 0;
      return is_never ? operand(2) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

}  // namespace

std::map<Size, std::int64_t> table_limits(const codegen::Graph& graph) {
  std::map<Size, std::int64_t> limits;
  Known known;
  for (const codegen::Node& node : graph.nodes) {
    known.push_back(greatest_of(graph, node, known));
    if (node.op != Primitive::Gather || !known[node.args[1]]) continue;
    const Size needed = known[node.args[1]]->value + 1;
    const auto rows = graph.nodes[node.args[0]].shape[node.dims[0]].constant();
    if (!rows || needed.constant()) continue;
    std::int64_t& limit = limits.try_emplace(needed, *rows).first->second;
    limit = std::min(limit, *rows);
  }
  return limits;
}

}  // namespace autotune::driver::onnx
