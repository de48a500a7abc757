#include "codegen/reference/leeway.h"

#include <algorithm>

#include "codegen/patterns/find_attention.h"

namespace autotune::codegen::reference {
namespace {

const Node& behind_layout(const Graph& graph, NodeId id) {
  while (is_layout(graph.nodes[id].op) && graph.nodes[id].op != Primitive::Cat) id = graph.nodes[id].args[0];
  return graph.nodes[id];
}

// Also one in which a `where` blanks the rows that are masked whole.
bool is_softmax(const Graph& graph, NodeId id) {
  const Node& node = behind_layout(graph, id);
  const auto arg = [&](int i) { return behind_layout(graph, node.args[i]).op; };
  if (is_short_rounding(node.op)) return is_softmax(graph, node.args[0]);
  if (node.op == Primitive::Where) {
    return (arg(1) == Primitive::Constant && is_softmax(graph, node.args[2])) ||
           (arg(2) == Primitive::Constant && is_softmax(graph, node.args[1]));
  }
  return node.op == Primitive::Div && arg(0) == Primitive::Exp && arg(1) == Primitive::Sum;
}

}  // namespace

std::vector<Leeway> find_leeway(const Graph& graph) {
  std::vector<bool> only_multiplied(graph.nodes.size(), true);
  for (const NodeId result : graph.results) only_multiplied[result] = false;
  for (std::size_t id = graph.nodes.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    const bool passes_on = is_layout(node.op) || is_short_rounding(node.op) || node.op == Primitive::Where;
    if (node.op == Primitive::Matmul || node.op == Primitive::IsNan || (passes_on && only_multiplied[id]))
      continue;
    for (const NodeId arg : node.args) only_multiplied[arg] = false;
  }

  std::vector<Leeway> leeway(graph.nodes.size());
  std::vector<bool> untouched(graph.nodes.size());
  for (std::size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    const Primitive op = node.op;
    const bool keeps_zeros = node.args.empty() || is_layout(op) || is_short_rounding(op) ||
                             op == Primitive::Convert || op == Primitive::Neg || op == Primitive::Abs;
    untouched[id] =
        !is_float(node.dtype) ||
        (keeps_zeros && std::ranges::all_of(node.args, [&](NodeId arg) { return untouched[arg]; }));
    if (op == Primitive::Div || op == Primitive::Rsqrt || op == Primitive::Pow)
      leeway[id].signed_pole = untouched[node.args[op == Primitive::Div ? 1 : 0]];
    leeway[id].rounds_early = is_short_rounding(op) && only_multiplied[id] && is_softmax(graph, node.args[0]);
  }
  for (const ScoreRegion& region : find_attention(graph)) {
    for (const NodeId id : region.products) leeway[id].may_be_skipped = true;
    for (const NodeId id : region.inner) {
      const Node& node = graph.nodes[id];
      leeway[id].may_be_skipped =
          is_float(node.dtype) && (node.op == Primitive::Add || node.op == Primitive::Mul);
    }
  }
  return leeway;
}

}  // namespace autotune::codegen::reference
