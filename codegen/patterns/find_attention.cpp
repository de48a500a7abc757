#include "codegen/patterns/find_attention.h"

#include <algorithm>

namespace autotune::codegen {
namespace {

constexpr std::size_t kMostNodesBetween = 48;

Size row_count(const Node& product) {
  return element_count({product.shape.begin(), product.shape.end() - 1});
}

class AttentionFinder {
 public:
  explicit AttentionFinder(const Graph& graph) : graph_(graph), readers_(graph.nodes.size()) {
    for (NodeId id = 0; const Node& node : graph.nodes) {
      const bool is_given = node.op == Primitive::Input && !graph.signature.inputs[node.input].constant;
      varies_.push_back(is_given || std::ranges::any_of(node.args, [&](NodeId arg) { return varies_[arg]; }));
      for (const NodeId arg : node.args) readers_[arg].push_back(id);
      ++id;
    }
  }

  std::map<NodeId, std::set<NodeId>> find() && {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (has_no_weight(id) && !found_.contains(id)) follow(id);
    }
    return std::move(found_);
  }

 private:
  bool has_no_weight(NodeId id) const {
    const Node& node = graph_.nodes[id];
    return node.op == Primitive::Matmul && varies_[node.args[0]] && varies_[node.args[1]];
  }

  void follow(NodeId scores) {
    std::set<NodeId> inner{scores}, products;
    for (std::vector<NodeId> open{scores}; !open.empty();) {
      const NodeId id = open.back();
      open.pop_back();
      if (inner.size() > kMostNodesBetween || std::ranges::count(graph_.results, id) > 0) return;
      for (const NodeId reader : readers_[id]) {
        if (graph_.nodes[reader].op == Primitive::Matmul) {
          products.insert(reader);
        } else if (inner.insert(reader).second) {
          open.push_back(reader);
        }
      }
    }
    if (products.size() != 1) return;
    const NodeId last = *products.begin();
    const bool reduces =
        std::ranges::any_of(inner, [&](NodeId id) { return is_reduction(graph_.nodes[id].op); });
    if (reduces && has_no_weight(last) && !inner.contains(graph_.nodes[last].args[1]) &&
        row_count(graph_.nodes[last]) == row_count(graph_.nodes[scores])) {
      found_.try_emplace(last, std::move(inner));
    }
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> readers_;
  std::vector<bool> varies_;
  std::map<NodeId, std::set<NodeId>> found_;
};

}  // namespace

std::map<NodeId, std::set<NodeId>> find_attention(const Graph& graph) {
  return AttentionFinder(graph).find();
}

}  // namespace autotune::codegen
