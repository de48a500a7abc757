// Builds one stage by pulling values through the graph: layout ops only change the position asked for.
#pragma once

#include <map>
#include <set>
#include <tuple>

#include "codegen/lower/graph_facts.h"
#include "codegen/lower/lower.h"

namespace autotune::codegen {

// A node's values as they lie in a buffer.
struct Placement {
  NodeId node = 0;
  BufferId buffer = 0;
  Shape strides;
};

// What every stage of one plan shares.
struct PlanContext {
  const Graph& graph;
  const GraphFacts& facts;
  const LoweringOptions& options;
  // Nodes that get a stage of their own, and are loaded everywhere else.
  std::vector<bool> stored;
  // Where each node lies, or would lie, if it is stored.
  std::vector<BufferId> home;
  std::vector<Buffer> buffers;
  // The float sums and products that the stages so far compute.
  std::set<NodeId> summed;
  // Scores and what follows from them, which each stage that needs them computes within its own reductions.
  std::set<NodeId> nested;
};

class StageBuilder {
 public:
  // Variables of an extent in `splits` are made as two, the second of the mapped size.
  StageBuilder(const PlanContext& context, const std::map<Size, Size>& splits, const Placement& leader,
               bool may_split_further);

  // Which of the stage's axes a smaller result is tried along.
  enum class End { Leading, Trailing };

  // Adds a further result. False, and the builder is spoilt, unless it fits and shares work with the stage.
  bool join(const Placement& result, End end);

  // When set, the stage is unfinished: build it again with this split.
  const std::optional<SplitWish>& split_wish() const { return stage_.ir.split_wish; }
  // Nodes that turned out not to fit in this stage.
  const std::set<NodeId>& newly_stored() const { return newly_stored_; }
  const std::set<NodeId>& summed() const { return summed_; }
  // At how many positions the stage computes each pointwise node.
  const std::map<NodeId, int>& computed() const { return computed_; }
  bool has_nested_reductions() const { return has_nested_; }
  Stage finish() &&;

 private:
  using Position = std::vector<Index>;

  const Node& node(NodeId id) const { return context_->graph.nodes[id]; }
  Ir& ir() { return stage_.ir; }

  std::vector<Size> factors(const Size& extent) const;
  Index linear_index(std::span<const VarId> vars);
  std::optional<VarSet> row_with_count(const Size& count, End end) const;

  ValueId pull(NodeId id, const Position& position, ValueId guard);
  ValueId compute(NodeId id, const Position& position, ValueId guard);
  bool must_store(NodeId id, const Position& position, ValueId guard);
  bool admit_reduction(const Node& reduction, const Position& position, ValueId guard);
  bool is_wide(const Node& reduction) const;

  ValueId pointwise(NodeId id, const Position& position, ValueId guard);
  ValueId layout(const Node& view, Position position, ValueId guard);
  ValueId concatenate(const Node& cat, std::span<const NodeId> parts, const Size& start,
                      const Position& position, ValueId guard);
  ValueId gather(const Node& gather, Position position, ValueId guard);
  ValueId reduction(NodeId id, Position position);
  ValueId product(NodeId id, const Position& position);
  // The variables that a reduction at this position must leave alone.
  VarSet enter_nested(const Position& position);
  void build_line(const Placement& result);
  // The index, or 0 where it is outside [0, extent); and whether it is.
  std::pair<Index, ValueId> checked_index(ValueId index, const Size& extent);
  // A position along a reduced dimension, in variables that `taken` lacks and that are added to it.
  Index reduced_position(const Size& extent, VarSet& taken);

  const PlanContext* context_;
  const std::map<Size, Size>* splits_;
  Stage stage_;
  std::vector<VarId> axes_;
  std::vector<VarId> spare_vars_;  // made for reductions that found no free axis of their extent
  std::optional<VarSet> row_;      // what every fused reduction depends on
  int reduction_depth_ = 0;
  bool has_nested_ = false;
  bool is_plain_sum_ = false;  // its product is too narrow to be one for every number of rows
  std::vector<ElementAccess> full_stores_;
  std::map<std::tuple<NodeId, Position, ValueId>, ValueId> pulled_;
  std::map<NodeId, int> instances_;
  std::map<NodeId, int> computed_;
  std::set<NodeId> newly_stored_;
  std::set<NodeId> summed_;
};

}  // namespace autotune::codegen
