#include "mutants.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>

namespace autotune::testing {
namespace {

using codegen::Graph;
using codegen::Node;
using codegen::NodeId;
using codegen::Primitive;

// Copies a graph, and lets a fault stand in for one node.
class Rewriter {
 public:
  using Fault = std::function<NodeId(Rewriter&, const Node&)>;

  static Graph rewrite(const Graph& graph, NodeId site, const Fault& fault) {
    Rewriter rewriter;
    std::vector<NodeId> moved;
    for (Node node : graph.nodes) {
      for (NodeId& arg : node.args) arg = moved[arg];
      moved.push_back(std::ssize(moved) == site ? fault(rewriter, node) : rewriter.add(node));
    }
    Graph mutant = graph;
    mutant.nodes = std::move(rewriter.nodes_);
    for (NodeId& result : mutant.results) result = moved[result];
    return mutant;
  }

  NodeId add(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<NodeId>(nodes_.size()) - 1;
  }

  NodeId scaled(NodeId x, double factor) {
    const DType dtype = nodes_[x].dtype;
    const Shape shape = nodes_[x].shape;
    const NodeId number = add({.op = Primitive::Constant, .dtype = dtype, .shape = shape, .real = factor});
    return add({.op = Primitive::Mul, .dtype = dtype, .shape = shape, .args = {x, number}});
  }

  // Zeroes one index of a dimension.
  NodeId without(NodeId x, int dim, std::int64_t index) {
    Node zeros{.op = Primitive::Constant, .dtype = nodes_[x].dtype, .shape = nodes_[x].shape};
    zeros.shape[dim] = 1;
    return join(x, dim, {part(x, dim, 0, index), add(zeros), part(x, dim, index + 1, size(x, dim))});
  }

  // Exchanges an index of a dimension with the one before it.
  NodeId swapped(NodeId x, int dim, std::int64_t index) {
    return join(x, dim,
                {part(x, dim, 0, index - 1), part(x, dim, index, index + 1), part(x, dim, index - 1, index),
                 part(x, dim, index + 1, size(x, dim))});
  }

  std::int64_t size(NodeId x, int dim) const { return nodes_[x].shape[dim].evaluate({}); }

 private:
  NodeId part(NodeId x, int dim, std::int64_t start, std::int64_t end) {
    Node slice{.op = Primitive::Slice,
               .dtype = nodes_[x].dtype,
               .shape = nodes_[x].shape,
               .args = {x},
               .size = start,
               .dims = {dim}};
    slice.shape[dim] = end - start;
    return add(slice);
  }

  NodeId join(NodeId like, int dim, std::vector<NodeId> parts) {
    return add({.op = Primitive::Cat,
                .dtype = nodes_[like].dtype,
                .shape = nodes_[like].shape,
                .args = std::move(parts),
                .dims = {dim}});
  }

  std::vector<Node> nodes_;
};

// The innermost dimension with more than one element, or -1.
int inner_dim(const Node& node) {
  int dim = static_cast<int>(node.shape.size()) - 1;
  while (dim >= 0 && node.shape[dim].evaluate({}) < 2) --dim;
  return dim;
}

NodeId drop_term(Rewriter& rewriter, Node node) {
  if (node.op == Primitive::Add || node.op == Primitive::Sub) return node.args[0];
  const int dim = node.op == Primitive::Sum ? node.dims.back() : static_cast<int>(node.shape.size()) - 1;
  node.args[0] = rewriter.without(node.args[0], dim, rewriter.size(node.args[0], dim) / 2);
  return rewriter.add(node);
}

NodeId swap_index(Rewriter& rewriter, const Node& node) {
  const NodeId x = rewriter.add(node);
  return rewriter.swapped(x, inner_dim(node), rewriter.size(x, inner_dim(node)) / 2);
}

NodeId zero_tail(Rewriter& rewriter, const Node& node) {
  const NodeId x = rewriter.add(node);
  return rewriter.without(x, inner_dim(node), rewriter.size(x, inner_dim(node)) - 1);
}

}  // namespace

std::vector<Mutant> mutants_of(const Graph& graph, double scale) {
  std::vector<Mutant> mutants;
  const auto mutate = [&](const char* name, auto can_have, const Rewriter::Fault& fault) {
    std::vector<NodeId> sites;
    for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
      const Node& node = graph.nodes[id];
      if (is_float(node.dtype) && !node.args.empty() && !is_layout(node.op) && can_have(node))
        sites.push_back(id);
    }
    if (sites.empty()) return;
    for (const NodeId site : std::set{sites.front(), sites[sites.size() / 2], sites.back()}) {
      mutants.push_back({fmt::format("{} at node {} of {} ({})", name, site, graph.nodes.size(),
                                     primitive_name(graph.nodes[site].op)),
                         Rewriter::rewrite(graph, site, fault)});
    }
  };
  const auto sums = [](const Node& node) {
    return node.op == Primitive::Sum || node.op == Primitive::Matmul;
  };
  const bool has_sums = std::ranges::any_of(graph.nodes, sums);
  const auto has_terms = [&](const Node& node) {
    return has_sums ? sums(node) : node.op == Primitive::Add || node.op == Primitive::Sub;
  };
  const auto has_elements = [](const Node& node) { return inner_dim(node) >= 0; };
  mutate("a dropped term", has_terms, drop_term);
  mutate("a swapped index", has_elements, swap_index);
  mutate("a zeroed tail", has_elements, zero_tail);
  mutate(
      "a wrong scale", [](const Node& node) { return node.op != Primitive::Convert; },
      [&](Rewriter& rewriter, const Node& node) { return rewriter.scaled(rewriter.add(node), scale); });
  return mutants;
}

}  // namespace autotune::testing
