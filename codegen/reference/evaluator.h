// Evaluates nodes lazily, a chunk of elements at a time, so that few of them ever exist whole.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "codegen/graph/graph.h"
#include "codegen/reference/elements.h"

namespace autotune::codegen::reference {

class Evaluator {
 public:
  // With `exact` it gives plain f64 results instead of bounds.
  Evaluator(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs, bool exact);

  // Calls take(i, first, cells) with consecutive chunks of each roots[i]. Call it once.
  using Take = std::function<void(std::size_t root, std::int64_t first, std::span<const Cell> cells)>;
  void evaluate(std::span<const NodeId> roots, const Take& take);

 private:
  struct Slot {
    Dims shape;
    std::int64_t count = 0;
    std::optional<IndexMap> map;  // to the operand's positions; a reduction's is over results, then terms
    std::int64_t terms = 1;       // of each element of a reduction
    bool needed = false;
    bool keep = false;    // it is computed whole, before its users
    NodeId last_use = 0;  // it may be freed once this node is computed
    bool ready = false;
    Tensor low, high;
  };

  // The nodes already evaluated at one list of positions.
  struct Frame {
    Positions positions;
    std::unordered_map<NodeId, Cells> cells;
  };

  void map_positions(NodeId id);
  void plan(std::span<const NodeId> roots);
  void compute_whole(NodeId id);

  Cells cells_at(NodeId id, Positions positions);
  const Cells& cells_in(NodeId id, Frame& frame);
  Cells compute(NodeId id, Frame& frame);
  Cells pointwise(const Node& node, Frame& frame);
  Cells reduce(NodeId id, Positions positions);
  Cells concatenate(NodeId id, Positions positions);
  Cells gather(NodeId id, Frame& frame);

  const Graph& graph_;
  const SymbolValues& sizes_;
  std::span<const Tensor> inputs_;
  bool exact_;
  std::vector<Slot> slots_;
};

}  // namespace autotune::codegen::reference
