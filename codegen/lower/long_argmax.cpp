#include "codegen/lower/long_argmax.h"

#include <utility>

#include "codegen/graph/builder.h"
#include "codegen/lower/expand_nodes.h"

namespace autotune::codegen {
namespace {

constexpr std::int64_t kBlock = 512;
constexpr std::int64_t kFewestBlocks = 32;

class BlockSearch {
 public:
  BlockSearch(std::vector<Node>& nodes, Node search)
      : nodes_(nodes),
        search_(std::move(search)),
        row_(nodes[search_.args[0]]),
        last_(static_cast<int>(row_.shape.size()) - 1),
        length_(*row_.shape.back().constant()) {}

  // The blocks come in order, and each search takes the first of equals, so the result is the row's first
  // too.
  Node place() {
    const std::int64_t whole = length_ / kBlock * kBlock;
    Shape blocks = row_of(whole / kBlock);
    blocks.emplace_back(kBlock);
    const NodeId in_blocks = add({Primitive::Reshape, row_.dtype, blocks, {slice(0, whole)}});
    NodeId bests = add({Primitive::Reshape, row_.dtype, row_of(whole / kBlock), {best_of(in_blocks)}});
    if (whole < length_) {
      bests = add({.op = Primitive::Cat,
                   .dtype = row_.dtype,
                   .shape = row_of(whole / kBlock + 1),
                   .args = {bests, best_of(slice(whole, length_ - whole))},
                   .dims = {last_}});
    }
    // A short last block starts early, among elements that are all worse.
    const NodeId start = apply(Primitive::Minimum, apply(Primitive::Mul, search(bests), number(kBlock)),
                               number(length_ - kBlock));
    Shape steps(row_.shape.size(), 1);
    steps.back() = kBlock;
    const NodeId iota = add({Primitive::Iota, DType::I64, {kBlock}});
    const NodeId offsets = expanded(add({Primitive::Reshape, DType::I64, steps, {iota}}), row_of(kBlock));
    const NodeId block =
        add({.op = Primitive::Gather,
             .dtype = row_.dtype,
             .shape = row_of(kBlock),
             .args = {search_.args[0], apply(Primitive::Add, expanded(start, row_of(kBlock)), offsets)},
             .dims = {last_}});
    return {
        .op = Primitive::Add, .dtype = DType::I64, .shape = search_.shape, .args = {start, search(block)}};
  }

 private:
  Shape row_of(const Size& length) const { return with_size(row_.shape, last_, length); }

  NodeId add(Node node) {
    nodes_.push_back(std::move(node));
    return static_cast<NodeId>(nodes_.size()) - 1;
  }
  NodeId expanded(NodeId id, const Shape& shape) { return add({Primitive::Expand, DType::I64, shape, {id}}); }
  NodeId apply(Primitive op, NodeId a, NodeId b) { return add({op, DType::I64, nodes_[a].shape, {a, b}}); }
  NodeId number(std::int64_t value) {
    return add({.op = Primitive::Constant, .dtype = DType::I64, .shape = search_.shape, .integer = value});
  }
  NodeId slice(std::int64_t start, std::int64_t count) {
    Node node{.op = Primitive::Slice,
              .dtype = row_.dtype,
              .shape = row_of(count),
              .args = search_.args,
              .dims = {last_}};
    node.size = start;
    node.step = 1;
    return add(std::move(node));
  }
  NodeId best_of(NodeId id) {
    const int dim = static_cast<int>(nodes_[id].shape.size()) - 1;
    return add({.op = search_.op == Primitive::Argmax ? Primitive::Amax : Primitive::Amin,
                .dtype = row_.dtype,
                .shape = with_size(nodes_[id].shape, dim, 1),
                .args = {id},
                .dims = {dim}});
  }
  NodeId search(NodeId id) {
    Node node = search_;
    node.args = {id};
    return add(std::move(node));
  }

  std::vector<Node>& nodes_;
  Node search_;
  Node row_;
  int last_;
  std::int64_t length_;
};

}  // namespace

Graph search_long_rows_by_block(const Graph& graph) {
  return expand_nodes(graph, [](Node& node, std::vector<Node>& earlier) {
    if (node.op != Primitive::Argmax && node.op != Primitive::Argmin) return;
    const Shape& from = earlier[node.args[0]].shape;
    if (node.dims[0] + 1 == std::ssize(from) && from.back().constant().value_or(0) >= kFewestBlocks * kBlock)
      node = BlockSearch(earlier, node).place();
  });
}

}  // namespace autotune::codegen
