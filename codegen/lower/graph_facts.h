// What the lowering needs to know about a graph as a whole.
//
// Nothing here may change a node's bits: its value can be read by another op, or be computed again in one.
// The one exception is the inside of a softmax, which nothing else can see.
#pragma once

#include <optional>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

class GraphFacts {
 public:
  explicit GraphFacts(const Graph& graph);

  // Whether the value is `e / sum(e)` for `e = exp(x - amax(x))`, and nothing else reads `e`.
  bool is_softmax(NodeId id) const;
  // Whether the value is `x - amax(x)`, and so never positive.
  bool is_below_maximum(NodeId id) const;
  // Whether the value is `sum(exp(x - amax(x)))`, and so between 1 and the row's length, or NaN.
  bool is_normaliser(NodeId id) const;

  // Whether an Amax may skip NaN, because all that it feeds also takes in its row's normaliser.
  bool may_skip_nan(NodeId id) const;

  // Whether the operand varies along the innermost dimension, so that no inner loop can hoist it.
  bool repeats_across_rows(const Node& expand) const;

  // Nodes better computed once, into a temporary, whatever stage reads them.
  std::vector<bool> nodes_worth_storing() const;

 private:
  const Node& node(NodeId id) const { return graph_.nodes[id]; }
  NodeId unexpanded(NodeId id) const;
  bool is_nan_with_row_of(NodeId id, NodeId maximum) const;
  bool regroups_a_view(const Node& reshape) const;
  bool repeats_only_matrices(const Node& expand) const;
  NodeId behind_views(NodeId id) const;
  NodeId behind_padding(NodeId id) const;
  bool lies_with_last_dim_contiguous(NodeId id) const;
  bool reduces_windows(const Node& reduction) const;
  std::optional<NodeId> factors_to_store(const Node& multiplication) const;
  std::optional<NodeId> rows_to_store(const Node& product) const;
  std::optional<NodeId> operand_to_store(const Node& reader, const std::vector<int>& cost) const;
  bool is_cheap_codes(NodeId id, const std::vector<bool>& decodes) const;
  void store_for_products(std::vector<bool>& stored) const;
  void store_reduced_products(std::vector<bool>& stored) const;

  const Graph& graph_;
  std::vector<int> uses_;  // by nodes and as outputs
  std::vector<std::vector<NodeId>> users_;
};

// Roughly, the vector instructions that a pointwise op takes.
int op_cost(Primitive op, DType dtype);

}  // namespace autotune::codegen
