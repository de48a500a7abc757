#include "codegen/patterns/find_attention.h"

#include <algorithm>
#include <optional>

namespace autotune::codegen {
namespace {

constexpr std::size_t kMostNodesBetween = 48;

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

  std::vector<ScoreRegion> find() && {
    std::vector<ScoreRegion> all;
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (auto region = has_no_weight(id) ? follow(id) : std::nullopt) all.push_back(std::move(*region));
    }
    const bool any_reduces = std::ranges::any_of(all, &ScoreRegion::reduces);
    std::ranges::stable_partition(all, &ScoreRegion::reduces);
    std::vector<ScoreRegion> found;
    std::set<NodeId> scores, products;
    for (ScoreRegion& region : all) {
      const auto is_scores = [&](NodeId id) { return scores.contains(id); };
      if (products.contains(region.scores) || std::ranges::any_of(region.products, is_scores) ||
          (any_reduces && !region.reduces && !std::ranges::includes(products, region.products))) {
        continue;
      }
      scores.insert(region.scores);
      products.insert(region.products.begin(), region.products.end());
      found.push_back(std::move(region));
    }
    return found;
  }

 private:
  bool has_no_weight(NodeId id) const {
    const Node& node = graph_.nodes[id];
    return node.op == Primitive::Matmul && varies_[node.args[0]] && varies_[node.args[1]];
  }

  std::optional<ScoreRegion> follow(NodeId scores) const {
    ScoreRegion region{scores, {scores}};
    const Size count = element_count(graph_.nodes[scores].shape);
    for (std::vector<NodeId> open{scores}; !open.empty();) {
      const NodeId id = open.back();
      open.pop_back();
      const bool is_result = std::ranges::count(graph_.results, id) > 0;
      if (region.inner.size() > kMostNodesBetween ||
          (is_result && element_count(graph_.nodes[id].shape) == count)) {
        return std::nullopt;
      }
      region.has_result |= is_result;
      region.reduces |= is_reduction(graph_.nodes[id].op);
      for (const NodeId reader : readers_[id]) {
        if (graph_.nodes[reader].op == Primitive::Matmul) {
          region.products.insert(reader);
        } else if (region.inner.insert(reader).second) {
          open.push_back(reader);
        }
      }
    }
    const auto takes_weights = [&](NodeId id) {
      return has_no_weight(id) && !region.inner.contains(graph_.nodes[id].args[1]);
    };
    const bool is_used = region.reduces || !region.products.empty();
    return is_used && std::ranges::all_of(region.products, takes_weights) ? std::optional(region)
                                                                          : std::nullopt;
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> readers_;
  std::vector<bool> varies_;
};

}  // namespace

std::vector<ScoreRegion> find_attention(const Graph& graph) { return AttentionFinder(graph).find(); }

}  // namespace autotune::codegen
