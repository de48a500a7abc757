// The evaluator's products. Those of a long attention are computed on demand, or for a sample of rows.
#include "codegen/reference/evaluator.h"
#include "codegen/reference/row_sample.h"

namespace autotune::codegen::reference {

void Evaluator::defer_long_scores() {
  constexpr std::int64_t kMostHeldScores = 1 << 25;
  for (const ScoreRegion& region : attention_) {
    for (const NodeId id : region.inner)
      slots_[id].on_demand |= slots_[region.scores].count > kMostHeldScores;
  }
}

bool Evaluator::sample_attention(std::uint64_t seed) {
  bool samples = false;
  const bool is_backward =
      std::ranges::any_of(attention_, [](const ScoreRegion& region) { return region.products.size() > 1; });
  for (const ScoreRegion& region : attention_) {
    if (region.products.empty() || slots_[region.scores].count <= 2 * kMostSampledScores) continue;
    for (const NodeId id : region.inner) slots_[id].on_demand = true;
    for (const NodeId id : region.products) {
      const ProductProblem product = product_problem(id);
      slots_[id].sampled_rows = sample_rows(product.batch, product.rows, product.depth, is_backward, seed);
    }
    samples = true;
  }
  return samples;
}

ProductProblem Evaluator::product_problem(NodeId id) {
  const Node& node = graph_.nodes[id];
  const Extents& shape = slots_[id].shape;
  const auto operand = [this, id](NodeId arg) {
    return [this, id, arg](Positions positions) {
      Chunk chunk = chunk_at(arg, positions);
      // It would narrow the product without the other operand's.
      if (!has_noise(id) || slots_[id].elements) chunk.noise.clear();
      return chunk;
    };
  };
  return {.dtype = node.dtype,
          .precision = precision(node.dtype),
          .batch = product_of(std::span(shape).first(shape.size() - 2)),
          .rows = shape.end()[-2],
          .depth = slots_[node.args[0]].shape.back(),
          .columns = shape.back(),
          .left = operand(node.args[0]),
          .right = operand(node.args[1]),
          .source = NoiseSource(id),
          .may_skip_zeros = leeway_[id].may_be_skipped && mode_ != Mode::Exact};
}

void Evaluator::compute_product(NodeId id) {
  Slot& slot = slots_[id];
  const ProductProblem problem = product_problem(id);
  slot.drawn_share = share_of_sum_bound(problem.depth);
  const auto keep = [&](std::int64_t first, const Chunk& chunk) { store(id, first, chunk); };
  if (slot.sampled_rows.empty()) return multiply_matrices(problem, keep);
  const Cells anything(problem.columns, any_value(problem.dtype));
  for (std::int64_t first = 0; first < slot.count; first += problem.columns)
    store_cells(anything, first, slot.low, slot.high);
  for (const auto& [batch, rows] : slot.sampled_rows) multiply_rows(problem, batch, rows, keep);
}

Chunk Evaluator::demand(NodeId id, Positions positions) {
  Slot& slot = slots_[id];
  if (slot.elements) {
    Chunk chunk{slot.elements(positions)};
    const NoiseSource source(id);
    for (std::size_t i = 0; has_noise(id) && i < positions.size(); ++i)
      chunk.set_noise(i, source.within(chunk.cells[i].real, positions[i]));
    return chunk;
  }
  for (const std::int64_t position : positions) {
    if (slot.known[position]) continue;
    Frame frame{{&position, 1}, {}};
    store(id, position, compute_afresh(id, frame));
    slot.known[position] = true;
  }
  return load(id, positions);
}

}  // namespace autotune::codegen::reference
