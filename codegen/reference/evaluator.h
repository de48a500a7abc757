// Evaluates nodes lazily, a chunk of elements at a time, so that few of them ever exist whole.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>

#include "codegen/graph/graph.h"
#include "codegen/patterns/find_attention.h"
#include "codegen/reference/elements.h"
#include "codegen/reference/leeway.h"
#include "codegen/reference/matrix_product.h"
#include "codegen/reference/noise.h"

namespace autotune::codegen::reference {

enum class Mode {
  Exact,  // plain f64 results instead of bounds
  Intervals,
  Noise,  // intervals, narrowed at each node as noise.h tells
};

class Evaluator {
 public:
  // Noise starts afresh at each of `fresh_starts`, so that what comes before them costs only its intervals.
  Evaluator(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs, Mode mode,
            std::span<const NodeId> fresh_starts = {});

  // Of a long attention's products, only some rows are then computed. The others may be anything. Returns
  // whether the graph has one.
  bool sample_attention(std::uint64_t seed);

  // Of each root, only about one element in `share` is then computed, in runs. The others may be anything.
  void sample_roots(std::int64_t share, std::uint64_t seed);

  // Calls take(i, first, cells) with consecutive chunks of each roots[i]. Call it once.
  using Take = std::function<void(std::size_t root, std::int64_t first, std::span<const Cell> cells)>;
  void evaluate(std::span<const NodeId> roots, const Take& take);

  // After evaluating intervals: the 16-bit roundings whose own error exceeds all that their operands brought.
  std::vector<NodeId> dominant_roundings() const;

 private:
  struct Slot {
    Extents shape;
    std::int64_t count = 0;
    std::optional<IndexMap> map;  // to the operand's positions; a reduction's is over results, then terms
    std::int64_t terms = 1;       // of each element of a reduction
    bool needed = false;
    bool keep = false;    // it is computed whole, before its users
    NodeId last_use = 0;  // it may be freed once this node is computed
    bool ready = false;
    // Each element is computed when it is asked for, as a long attention's scores are.
    bool on_demand = false;
    std::vector<bool> known;                       // if it would be kept: the elements that are, so far
    ProductElements elements;                      // if it is the scores
    std::map<std::int64_t, Extents> sampled_rows;  // by batch; empty for all
    Tensor low, high;
    std::vector<Noise> noise;  // where it has none, that is drawn from the bounds
    double drawn_share = 1;    // of their radius
    bool is_followed = false;  // its noise reaches a root
    bool starts_afresh = false;
    std::int64_t roundings = 0, minor_roundings = 0;  // to 16 bits; a minor one's operand was less certain
  };

  // The nodes already evaluated at one list of positions.
  struct Frame {
    Positions positions;
    std::unordered_map<NodeId, Chunk> chunks;
  };

  void map_positions(NodeId id);
  void defer_long_scores();
  void plan(std::span<const NodeId> roots);
  Tensor blank(NodeId id) const;
  void compute_whole(NodeId id);
  ProductProblem product_problem(NodeId id);
  void compute_product(NodeId id);
  Chunk demand(NodeId id, Positions positions);
  void compute_lines(NodeId id);
  void store(NodeId id, std::int64_t first, const Chunk& chunk);
  Chunk load(NodeId id, Positions positions) const;

  Chunk chunk_at(NodeId id, Positions positions);
  const Chunk& chunk_in(NodeId id, Frame& frame);
  Chunk compute(NodeId id, Frame& frame);
  Chunk compute_afresh(NodeId id, Frame& frame);
  Chunk pointwise(NodeId id, Frame& frame);
  void count_roundings(NodeId id, const Cells& operand);
  Chunk reduce(NodeId id, Positions positions);
  Chunk concatenate(NodeId id, Positions positions);
  Chunk gather(NodeId id, Frame& frame);

  Precision precision(DType dtype) const { return {dtype, mode_ == Mode::Exact}; }
  bool has_noise(NodeId id) const { return slots_[id].is_followed && is_float(graph_.nodes[id].dtype); }

  const Graph& graph_;
  const SymbolValues& sizes_;
  std::span<const Tensor> inputs_;
  Mode mode_;
  std::vector<Leeway> leeway_;
  std::vector<ScoreRegion> attention_;
  std::int64_t root_share_ = 1;
  std::uint64_t root_seed_ = 0;
  std::int64_t noise_kept_ = 0;  // elements, in all slots
  std::vector<Slot> slots_;
};

}  // namespace autotune::codegen::reference
