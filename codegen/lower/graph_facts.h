// What the lowering needs to know about a graph as a whole.
//
// Choices that change rounding are made here, for each node, so that a node has the same bits in every loop
// that computes it. `x * s - amax(x * s)` relies on that.
#pragma once

#include <optional>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

class GraphFacts {
 public:
  explicit GraphFacts(const Graph& graph);

  // Which operand of an Add or Sub is a product to contract into it.
  std::optional<int> contracted_operand(NodeId id) const;
  // Which operand of a Mul is a Sigmoid that nothing else uses.
  std::optional<int> sigmoid_operand(NodeId id) const;
  // The x of a node that is x / 2 * (1 + erf(x / sqrt 2)) in f32, however its factors are grouped.
  std::optional<NodeId> gelu_argument(NodeId id) const;
  // Whether a Div should multiply by a reciprocal that its loop can hoist.
  bool divides_by_reciprocal(NodeId id) const;
  // Whether the value is `x - amax(x)`, and so never positive.
  bool is_below_maximum(NodeId id) const;
  // Whether the value is `sum(exp(x - amax(x)))`, and so between 1 and the row's length, or NaN.
  bool is_normaliser(NodeId id) const;

  // Whether an Amax may skip NaN, because all that it feeds also takes in its row's normaliser.
  bool may_skip_nan(NodeId id) const;

  // Nodes better computed once, into a temporary, whatever stage reads them.
  std::vector<bool> nodes_worth_storing() const;

 private:
  const Node& node(NodeId id) const { return graph_.nodes[id]; }
  NodeId unexpanded(NodeId id) const;
  std::optional<int> sole_use_operand(NodeId id, Op op) const;
  bool is_nan_with_row_of(NodeId id, NodeId maximum) const;
  std::optional<NodeId> beside_constant(NodeId id, Op op, double constant) const;
  bool is_constant(NodeId id, double constant) const;
  bool repeats_across_rows(const Node& expand) const;
  void store_reduced_products(std::vector<bool>& stored) const;

  const Graph& graph_;
  std::vector<int> uses_;  // by nodes and as outputs
  std::vector<std::vector<NodeId>> users_;
  // Upstream of a rounding or a comparison, where one ULP can change the answer.
  std::vector<bool> feeds_step_;
};

// Roughly, the vector instructions that a pointwise op takes.
int op_cost(Op op, DType dtype);

}  // namespace autotune::codegen
