#include "codegen/reference/evaluator.h"

#include <map>
#include <numeric>
#include <utility>

#include "codegen/reference/lines.h"
#include "codegen/reference/matrix_product.h"
#include "codegen/reference/pointwise.h"
#include "codegen/reference/reduction_noise.h"
#include "codegen/reference/reductions.h"
#include "codegen/reference/scramble.h"
#include "runtime/base/error.h"

namespace autotune::codegen::reference {
namespace {

constexpr std::int64_t kChunk = 512;
// A node this small may always be kept whole.
constexpr std::int64_t kSmallNode = 1 << 20;
// The evaluations behind one element past which a node is kept. It bounds recursion and repeated work.
constexpr double kMostLazyCost = 256;
// An uncertain index is followed to this many elements; past that, the result may be anything.
constexpr std::int64_t kMostIndexChoices = 4096;
// A node whose noise would pass this keeps its narrowed bounds alone, and what follows it is looser.
constexpr std::int64_t kMostNoiseKept = (std::int64_t{1} << 30) / sizeof(Noise);

template <typename Visit>
void for_each_chunk(std::int64_t count, Visit visit, std::int64_t length = kChunk) {
  Extents positions;
  for (std::int64_t first = 0; first < count; first += length) {
    positions.resize(std::min(length, count - first));
    std::iota(positions.begin(), positions.end(), first);
    visit(Positions(positions));
  }
}

// What is hidden by a mask, or multiplied by a weight of 0, may never be computed, and so be no NaN.
void allow_for_skipping(Primitive op, const Operands& operands, std::span<Cell> out) {
  const auto hides = [&](Real x) { return op == Primitive::Mul ? x.has_zero() : x.low <= -0x1p127; };
  for (std::size_t i = 0; i < out.size(); ++i) {
    if (out[i].real.is_nan() && (hides(operands.a[i].real) || hides(operands.b[i].real)))
      out[i].real = kAnything;
  }
}

}  // namespace

Evaluator::Evaluator(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs, Mode mode,
                     std::span<const NodeId> fresh_starts)
    : graph_(graph),
      sizes_(sizes),
      inputs_(inputs),
      mode_(mode),
      leeway_(find_leeway(graph)),
      attention_(find_attention(graph)),
      slots_(graph.nodes.size()) {
  for (NodeId id = 0; id < slots_.size(); ++id) {
    slots_[id].shape = autotune::evaluate(graph.nodes[id].shape, sizes);
    slots_[id].count = product_of(slots_[id].shape);
    if (!graph.nodes[id].args.empty() && !is_pointwise(graph.nodes[id].op)) map_positions(id);
  }
  for (const NodeId id : fresh_starts) slots_[id].starts_afresh = true;
  defer_long_scores();
}

void Evaluator::sample_roots(std::int64_t share, std::uint64_t seed) {
  constexpr std::int64_t kTermsWorthDemand = 64;
  root_share_ = share;
  root_seed_ = seed;
  for (Slot& slot : slots_) slot.on_demand |= slot.terms >= kTermsWorthDemand;
}

void Evaluator::map_positions(NodeId id) {
  const Node& node = graph_.nodes[id];
  Slot& slot = slots_[id];
  const Extents& from = slots_[node.args[0]].shape;
  const Extents dense = dense_strides(from);
  Extents shape = slot.shape, strides = dense;
  std::int64_t base = 0;
  if (is_reduction(node.op)) {
    for (int dim : node.dims) {
      shape.push_back(from[dim]);
      strides.push_back(dense[dim]);
    }
    slot.terms = slot.count == 0 ? 0 : slots_[node.args[0]].count / slot.count;
  } else if (node.op == Primitive::Expand) {
    for (std::size_t dim = 0; dim < from.size(); ++dim) strides[dim] *= from[dim] != 1;
  } else if (node.op == Primitive::Permute) {
    for (std::size_t dim = 0; dim < from.size(); ++dim) strides[dim] = dense[node.dims[dim]];
  } else if (node.op == Primitive::Slice) {
    base = slot.count == 0 ? 0 : node.size.evaluate(sizes_) * dense[node.dims[0]];
    strides[node.dims[0]] *= shape[node.dims[0]] > 1 ? node.step : 0;
  } else if (node.op == Primitive::Window) {
    strides.push_back(dense[node.dims[0]] * node.integer);
    strides[node.dims[0]] *= shape[node.dims[0]] > 1 ? node.step : 0;
  } else if (node.op == Primitive::Gather) {
    strides[node.dims[0]] = 0;
  } else {
    return;
  }
  slot.map.emplace(shape, strides, base);
}

void Evaluator::plan(std::span<const NodeId> roots) {
  const auto count = static_cast<NodeId>(slots_.size());
  const bool is_sampled =
      std::ranges::any_of(slots_, [](const Slot& slot) { return !slot.sampled_rows.empty(); });
  for (NodeId root : roots) {
    slots_[root].needed = true;
    slots_[root].is_followed = mode_ == Mode::Noise;
  }
  for (NodeId id = count; id-- > 0;) {
    const Node& node = graph_.nodes[id];
    if (!slots_[id].needed) continue;
    for (NodeId arg : node.args) {
      Slot& operand = slots_[arg];
      operand.needed = true;
      operand.is_followed |= slots_[id].is_followed && !slots_[id].starts_afresh;
      const bool reread =
          (node.op == Primitive::Expand &&
           (operand.count <= kSmallNode || (!is_sampled && operand.count * 16 <= slots_[id].count))) ||
          (node.op == Primitive::Window && graph_.nodes[arg].op != Primitive::Window);
      operand.keep |= reread && graph_.nodes[arg].op != Primitive::Input;
    }
  }
  std::vector<double> costs(count, 1);
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = graph_.nodes[id];
    Slot& slot = slots_[id];
    if (!slot.needed) continue;
    for (NodeId arg : node.args)
      costs[id] += costs[arg] * static_cast<double>(std::max<std::int64_t>(slot.terms, 1));
    slot.keep |= node.op == Primitive::Matmul || is_line(node.op) || costs[id] > kMostLazyCost ||
                 (is_reduction(node.op) && (slot.count <= kSmallNode || slot.terms >= 16));
    if (slot.keep) costs[id] = 1;
    if (!slot.on_demand || !std::exchange(slot.keep, false)) continue;
    if (node.op == Primitive::Matmul && is_float(node.dtype)) {
      slot.elements = product_on_demand(product_problem(id));
    } else if (node.op == Primitive::Matmul || is_line(node.op)) {
      slot.keep = true;
    } else if (slot.count <= 4 * kSmallNode || is_reduction(node.op)) {
      slot.known.resize(slot.count);
      slot.low = slot.high = blank(id);
    }
  }
  for (NodeId root : roots) slots_[root].last_use = count;
  for (NodeId id = count; id-- > 0;) {
    if (!slots_[id].needed) continue;
    for (NodeId arg : graph_.nodes[id].args) {
      slots_[arg].last_use = std::max(slots_[arg].last_use, slots_[id].keep ? id : slots_[id].last_use);
    }
  }
}

void Evaluator::evaluate(std::span<const NodeId> roots, const Take& take) {
  plan(roots);
  std::multimap<NodeId, NodeId> kept_until;
  for (NodeId id = 0; id < slots_.size(); ++id) {
    if (!slots_[id].keep) continue;
    compute_whole(id);
    kept_until.emplace(slots_[id].last_use, id);
    while (!kept_until.empty() && kept_until.begin()->first <= id) {
      Slot& spent = slots_[kept_until.extract(kept_until.begin()).mapped()];
      spent.low = {};
      spent.high = {};
      noise_kept_ -= std::ssize(std::exchange(spent.noise, {}));
    }
  }
  // Roots of one size go through their positions together, and share what they have in common.
  std::map<std::int64_t, std::vector<std::size_t>> by_count;
  for (std::size_t i = 0; i < roots.size(); ++i) by_count[slots_[roots[i]].count].push_back(i);
  for (const auto& group : by_count) {
    constexpr std::int64_t kFewestRuns = 8;
    const std::int64_t count = group.first;
    const std::int64_t run =
        root_share_ == 1 ? kChunk : std::clamp<std::int64_t>(count / root_share_ / kFewestRuns, 1, kChunk);
    const auto visit = [&](Positions positions) {
      const auto share = static_cast<std::uint64_t>(root_share_),
                 index = static_cast<std::uint64_t>(positions[0] / run);
      const bool is_sampled =
          positions.back() == count - 1 || scramble(root_seed_ + index / share) % share == index % share;
      Frame frame{positions, {}};
      for (std::size_t i : group.second) {
        if (is_sampled) {
          take(i, positions[0], chunk_in(roots[i], frame).cells);
        } else {
          take(i, positions[0], Cells(positions.size(), any_value(graph_.nodes[roots[i]].dtype)));
        }
      }
    };
    for_each_chunk(count, visit, run);
  }
}

std::vector<NodeId> Evaluator::dominant_roundings() const {
  std::vector<NodeId> nodes;
  for (NodeId id = 0; id < slots_.size(); ++id) {
    if (100 * slots_[id].minor_roundings < slots_[id].roundings) nodes.push_back(id);
  }
  return nodes;
}

Tensor Evaluator::blank(NodeId id) const {
  const DType dtype = graph_.nodes[id].dtype;
  return make_tensor(mode_ == Mode::Exact && is_float(dtype) ? DType::F64 : dtype, slots_[id].shape);
}

void Evaluator::compute_whole(NodeId id) {
  const Node& node = graph_.nodes[id];
  Slot& slot = slots_[id];
  slot.high = slot.low = blank(id);
  if (node.op == Primitive::Matmul) {
    compute_product(id);
  } else if (is_line(node.op)) {
    compute_lines(id);
  } else {
    for_each_chunk(slot.count,
                   [&](Positions positions) { store(id, positions[0], chunk_at(id, positions)); });
  }
  slot.ready = true;
}

void Evaluator::compute_lines(NodeId id) {
  const Node& node = graph_.nodes[id];
  Slot& slot = slots_[id];
  if (slot.count == 0) return;
  const int dim = node.dims[0];
  const std::int64_t stride = dense_strides(slot.shape)[dim], length = slot.shape[dim];
  for (std::int64_t line = 0; line < slot.count / length; ++line) {
    const auto position = [&](std::int64_t at, std::int64_t size) {
      return (line / stride * size + at) * stride + line % stride;
    };
    std::vector<Cells> operands;
    for (const NodeId arg : node.args) {
      Cells& cells = operands.emplace_back();
      const std::int64_t size = slots_[arg].shape[dim];
      for_each_chunk(size, [&](Positions steps) {
        Extents positions;
        for (const std::int64_t at : steps) positions.push_back(position(at, size));
        std::ranges::copy(chunk_at(arg, positions).cells, std::back_inserter(cells));
      });
    }
    const Cells result =
        compute_line(node, graph_.nodes[node.args[0]].dtype, operands, length, mode_ == Mode::Exact);
    for (std::int64_t at = 0; at < length; ++at)
      store_cells({&result[at], 1}, position(at, length), slot.low, slot.high);
  }
}

void Evaluator::store(NodeId id, std::int64_t first, const Chunk& chunk) {
  Slot& slot = slots_[id];
  store_cells(chunk.cells, first, slot.low, slot.high);
  if (chunk.noise.empty()) return;
  if (slot.noise.empty()) {
    if (noise_kept_ + slot.count > kMostNoiseKept) {
      slot.drawn_share = 1;
      return;
    }
    slot.noise.resize(slot.count);
    noise_kept_ += slot.count;
  }
  std::ranges::copy(chunk.noise, slot.noise.begin() + first);
}

Chunk Evaluator::load(NodeId id, Positions positions) const {
  const Slot& slot = slots_[id];
  Chunk chunk{load_cells(slot.low, slot.high, positions)};
  if (!has_noise(id)) return chunk;
  const NoiseSource source(id);
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const std::int64_t position = positions[i];
    const Real bounds = chunk.cells[i].real;
    const bool kept = !slot.noise.empty() && slot.noise[position].spread != 0 && bounds.is_finite();
    chunk.set_noise(i, kept ? slot.noise[position] : source.within(bounds, position, slot.drawn_share));
  }
  return chunk;
}

Chunk Evaluator::chunk_at(NodeId id, Positions positions) {
  Frame frame{positions, {}};
  return compute(id, frame);
}

const Chunk& Evaluator::chunk_in(NodeId id, Frame& frame) {
  if (const auto known = frame.chunks.find(id); known != frame.chunks.end()) return known->second;
  Chunk chunk = compute(id, frame);
  return frame.chunks[id] = std::move(chunk);
}

Chunk Evaluator::compute(NodeId id, Frame& frame) {
  const Slot& slot = slots_[id];
  if (frame.positions.empty()) return {};
  if (slot.ready) return load(id, frame.positions);
  return slot.elements || !slot.known.empty() ? demand(id, frame.positions) : compute_afresh(id, frame);
}

Chunk Evaluator::compute_afresh(NodeId id, Frame& frame) {
  const Node& node = graph_.nodes[id];
  const Slot& slot = slots_[id];
  const Positions positions = frame.positions;
  const auto filled = [&](Cell cell) { return Chunk{Cells(positions.size(), cell)}; };
  if (is_pointwise(node.op)) return pointwise(id, frame);
  if (is_reduction(node.op)) return reduce(id, positions);
  switch (node.op) {
    case Primitive::Input:
      return {load_cells(inputs_[node.input], inputs_[node.input], positions)};
    case Primitive::Constant: {
      const std::int64_t whole = flip_if_u64(node.dtype, node.integer);
      return filled(is_float(node.dtype) ? Cell{.real = {node.real, node.real}}
                                         : Cell{.whole = {whole, whole}});
    }
    case Primitive::SizeValue:
      return filled({.whole = {node.size.evaluate(sizes_), node.size.evaluate(sizes_)}});
    case Primitive::Iota: {
      Cells cells(positions.size());
      for (std::size_t i = 0; i < cells.size(); ++i) cells[i].whole = {positions[i], positions[i]};
      return {std::move(cells)};
    }
    case Primitive::Reshape:
      return chunk_in(node.args[0], frame);
    case Primitive::Cat:
      return concatenate(id, positions);
    case Primitive::Gather:
      return gather(id, frame);
    default:
      if (slots_[node.args[0]].count == 1) {
        const Chunk only = chunk_at(node.args[0], Extents{0});
        Chunk chunk = filled(only.cells[0]);
        if (!only.noise.empty()) chunk.noise.assign(positions.size(), only.noise[0]);
        return chunk;
      }
      return chunk_at(node.args[0], (*slot.map)(positions));
  }
}

Chunk Evaluator::pointwise(NodeId id, Frame& frame) {
  const Node& node = graph_.nodes[id];
  const DType dtype = graph_.nodes[node.args[0]].dtype;
  std::array<const Chunk*, 3> chunks{};
  for (std::size_t i = 0; i < node.args.size(); ++i) chunks[i] = &chunk_in(node.args[i], frame);
  const auto cells = [&](std::size_t i) { return chunks[i] ? chunks[i]->cells.data() : nullptr; };
  const Operands operands{dtype, cells(0), cells(1), cells(2), leeway_[id]};
  Chunk out{Cells(frame.positions.size())};
  if (node.op == Primitive::Convert) {
    apply_convert(node, operands, out.cells);
    // A cast that may give any integer must still give one value.
    if (mode_ == Mode::Exact && !is_float(node.dtype))
      for (Cell& cell : out.cells) cell.whole.high = cell.whole.low;
  } else if (is_float(dtype)) {
    apply_real(node, operands, precision(dtype), out.cells);
  } else {
    apply_whole(node, operands, out.cells);
  }
  if (leeway_[id].may_be_skipped && mode_ != Mode::Exact) allow_for_skipping(node.op, operands, out.cells);
  if (mode_ == Mode::Intervals && is_short_rounding(node.op)) count_roundings(id, chunks[0]->cells);
  if (!has_noise(id)) return out;
  Chunk drawn;
  if (slots_[id].starts_afresh) {
    drawn.cells = chunks[0]->cells;
    const NoiseSource source(node.args[0]);
    for (std::size_t i = 0; i < out.cells.size(); ++i) {
      if (!out.cells[i].real.is_point())
        drawn.set_noise(i, source.within(drawn.cells[i].real, frame.positions[i]));
    }
    chunks[0] = &drawn;
  }
  follow_noise(node, {dtype, chunks, leeway_[id]}, NoiseSource(id), frame.positions, out);
  return out;
}

void Evaluator::count_roundings(NodeId id, const Cells& operand) {
  const ShortFloat format = short_float(graph_.nodes[id].op);
  Slot& slot = slots_[id];
  slot.roundings += std::ssize(operand);
  slot.minor_roundings += std::ranges::count_if(operand, [&](Cell x) {
    return !(x.real.high - x.real.low <=
             format.unit * x.real.smallest() + std::max<double>(format.least, FLT_MIN));
  });
}

Chunk Evaluator::reduce(NodeId id, Positions positions) {
  const Node& node = graph_.nodes[id];
  const Slot& slot = slots_[id];
  const DType dtype = graph_.nodes[node.args[0]].dtype;
  const auto reducer = make_reducer(node.op, dtype, slot.terms, precision(dtype));
  if (slot.terms == 0) return {Cells(positions.size(), reducer->finish())};
  std::optional<ReductionNoise> noise;
  if (has_noise(id)) noise.emplace(node.op, slot.terms, NoiseSource(id));

  // A chunk holds the terms of several short results, or a part of a long one's.
  const auto group = static_cast<std::size_t>(std::max<std::int64_t>(kChunk / slot.terms, 1));
  Chunk results{Cells(positions.size())};
  Extents steps;
  for (std::size_t first = 0; first < positions.size(); first += group) {
    const std::size_t members = std::min(group, positions.size() - first);
    for (std::int64_t start = 0; start < slot.terms; start += kChunk) {
      const std::int64_t length = std::min(kChunk, slot.terms - start);
      steps.resize(members * length);
      for (std::size_t i = 0; i < members; ++i) {
        std::iota(&steps[i * length], steps.data() + (i + 1) * length,
                  positions[first + i] * slot.terms + start);
      }
      const Chunk terms = chunk_at(node.args[0], (*slot.map)(steps));
      for (std::size_t i = 0; i < members; ++i) {
        reducer->add(std::span(terms.cells).subspan(i * length, length));
        if (noise) noise->add(terms, i * length, length);
        if (start + length < slot.terms) continue;
        Cell& result = results.cells[first + i] = reducer->finish();
        if (noise)
          results.set_noise(first + i, noise->finish(result.real, reducer->rounding(), positions[first + i]));
      }
    }
  }
  return results;
}

Chunk Evaluator::concatenate(NodeId id, Positions positions) {
  const Node& node = graph_.nodes[id];
  const int dim = node.dims[0];
  const std::int64_t inner = dense_strides(slots_[id].shape)[dim];
  Extents starts{0};  // of each part, within one index of the outer dimensions
  for (NodeId arg : node.args) starts.push_back(starts.back() + slots_[arg].shape[dim] * inner);

  std::vector<Extents> sources(node.args.size()), destinations(node.args.size());
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const std::int64_t outer = positions[i] / starts.back(), within = positions[i] % starts.back();
    const std::size_t part = std::upper_bound(starts.begin(), starts.end(), within) - starts.begin() - 1;
    sources[part].push_back(outer * (starts[part + 1] - starts[part]) + within - starts[part]);
    destinations[part].push_back(static_cast<std::int64_t>(i));
  }
  Chunk chunk{Cells(positions.size())};
  for (std::size_t part = 0; part < sources.size(); ++part) {
    const Chunk values = chunk_at(node.args[part], sources[part]);
    for (std::size_t i = 0; i < values.cells.size(); ++i) chunk.copy(destinations[part][i], values, i);
  }
  return chunk;
}

Chunk Evaluator::gather(NodeId id, Frame& frame) {
  const Node& node = graph_.nodes[id];
  const Extents& from = slots_[node.args[0]].shape;
  const std::int64_t size = from[node.dims[0]], stride = dense_strides(from)[node.dims[0]];
  Cells indices = chunk_in(node.args[1], frame).cells;
  Extents sources = (*slots_[id].map)(frame.positions);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    Whole& index = indices[i].whole;
    if (index.high < 0 || index.low >= size || size == 0) {
      fail(ErrorKind::WorkFailed, "index {} is out of range for size {} in '{}'", index.low, size,
           node.label);
    }
    index = {std::max<std::int64_t>(index.low, 0), std::min(index.high, size - 1)};
    sources[i] += index.low * stride;
  }
  Chunk chunk = chunk_at(node.args[0], sources);
  Cells& cells = chunk.cells;
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::int64_t others = indices[i].whole.high - indices[i].whole.low;
    if (others >= kMostIndexChoices) {
      cells[i] = any_value(node.dtype);
    } else if (others > 0) {
      Extents choices(others);
      for (std::int64_t k = 0; k < others; ++k) choices[k] = sources[i] + (k + 1) * stride;
      for (const Cell& choice : chunk_at(node.args[0], choices).cells)
        cells[i] = hull(node.dtype, cells[i], choice);
    }
    if (others > 0 && has_noise(id))
      chunk.set_noise(i, NoiseSource(id).within(cells[i].real, frame.positions[i]));
  }
  return chunk;
}

}  // namespace autotune::codegen::reference
