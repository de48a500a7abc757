// Primitive nodes under construction: simplified, shared, and at last put in a canonical order.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "codegen/graph/expansions.h"
#include "codegen/graph/graph.h"

namespace autotune::codegen {

// A Constant node's scalar converted as Primitive::Convert would.
Node convert_constant(const Node& constant, DType compute);

class NodeTable {
 public:
  NodeTable() = default;
  explicit NodeTable(Expansions expansions) : expansions_(expansions) {}

  bool has_mends() const { return expansions_ == Expansions::Current; }

  // A node with the meaning of `node`, which must be valid: an existing or a simpler one if there is any.
  NodeId add(Node node);
  const Node& operator[](NodeId id) const { return nodes_[id]; }

  // The Constant that fills this node, if it is one or a broadcast of one.
  const Node* filling(NodeId id) const;

  // Records that the values of an f32 node all fit `narrow`, so that rounding to it changes nothing.
  void mark_exact(NodeId id, DType narrow);

  // Sets the graph's nodes to those that `results` need, in depth-first order, and its results.
  void move_into(Graph& graph, const std::vector<NodeId>& results);

 private:
  using Key = std::tuple<std::vector<NodeId>, Primitive, DType, int, std::uint64_t, std::int64_t,
                         std::int64_t, std::vector<int>, Size, Shape>;

  NodeId fill(Node constant, const Node& like);
  NodeId fill(std::int64_t value, const Node& like);
  NodeId add_reduction(Node node);
  NodeId add_layout(Node node);
  NodeId intern(Node node);
  bool may_be_negative_zero(NodeId id) const;
  unsigned exactness(const Node& node) const;

  Expansions expansions_ = Expansions::Current;
  std::vector<Node> nodes_;
  std::vector<unsigned> exact_;  // a bit for each 16-bit float type that holds all of a node's values
  std::map<Key, NodeId> known_;
};

}  // namespace autotune::codegen
