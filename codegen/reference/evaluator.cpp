#include "codegen/reference/evaluator.h"

#include <map>
#include <numeric>

#include "codegen/reference/matrix_product.h"
#include "codegen/reference/pointwise.h"
#include "codegen/reference/reductions.h"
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

template <typename Visit>
void for_each_chunk(std::int64_t count, Visit visit) {
  Dims positions;
  for (std::int64_t first = 0; first < count; first += kChunk) {
    positions.resize(std::min(kChunk, count - first));
    std::iota(positions.begin(), positions.end(), first);
    visit(Positions(positions));
  }
}

}  // namespace

Evaluator::Evaluator(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs,
                     bool exact)
    : graph_(graph), sizes_(sizes), inputs_(inputs), exact_(exact), slots_(graph.nodes.size()) {
  for (NodeId id = 0; id < slots_.size(); ++id) {
    slots_[id].shape = autotune::evaluate(graph.nodes[id].shape, sizes);
    slots_[id].count = product_of(slots_[id].shape);
    if (!graph.nodes[id].args.empty() && !is_pointwise(graph.nodes[id].op)) map_positions(id);
  }
}

void Evaluator::map_positions(NodeId id) {
  const Node& node = graph_.nodes[id];
  Slot& slot = slots_[id];
  const Dims& from = slots_[node.args[0]].shape;
  const Dims dense = dense_strides(from);
  Dims shape = slot.shape, strides = dense;
  std::int64_t base = 0;
  if (is_reduction(node.op)) {
    for (int dim : node.dims) {
      shape.push_back(from[dim]);
      strides.push_back(dense[dim]);
    }
    slot.terms = slot.count == 0 ? 0 : slots_[node.args[0]].count / slot.count;
  } else if (node.op == Op::Expand) {
    for (std::size_t dim = 0; dim < from.size(); ++dim) strides[dim] *= from[dim] != 1;
  } else if (node.op == Op::Permute) {
    for (std::size_t dim = 0; dim < from.size(); ++dim) strides[dim] = dense[node.dims[dim]];
  } else if (node.op == Op::Slice) {
    base = slot.count == 0 ? 0 : node.size.evaluate(sizes_) * dense[node.dims[0]];
    strides[node.dims[0]] *= shape[node.dims[0]] > 1 ? node.step : 0;
  } else if (node.op == Op::Gather) {
    strides[node.dims[0]] = 0;
  } else {
    return;
  }
  slot.map.emplace(shape, strides, base);
}

void Evaluator::plan(std::span<const NodeId> roots) {
  const auto count = static_cast<NodeId>(slots_.size());
  for (NodeId root : roots) slots_[root].needed = true;
  for (NodeId id = count; id-- > 0;) {
    const Node& node = graph_.nodes[id];
    if (!slots_[id].needed) continue;
    for (NodeId arg : node.args) {
      Slot& operand = slots_[arg];
      operand.needed = true;
      const bool reread =
          node.op == Op::Expand && (operand.count <= kSmallNode || operand.count * 16 <= slots_[id].count);
      operand.keep |= reread && graph_.nodes[arg].op != Op::Input;
    }
  }
  std::vector<double> costs(count, 1);
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = graph_.nodes[id];
    Slot& slot = slots_[id];
    if (!slot.needed) continue;
    for (NodeId arg : node.args)
      costs[id] += costs[arg] * static_cast<double>(std::max<std::int64_t>(slot.terms, 1));
    slot.keep |= node.op == Op::Matmul || costs[id] > kMostLazyCost ||
                 (is_reduction(node.op) && (slot.count <= kSmallNode || slot.terms >= 16));
    if (slot.keep) costs[id] = 1;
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
    }
  }
  // Roots of one size go through their positions together, and share what they have in common.
  std::map<std::int64_t, std::vector<std::size_t>> by_count;
  for (std::size_t i = 0; i < roots.size(); ++i) by_count[slots_[roots[i]].count].push_back(i);
  for (const auto& group : by_count) {
    for_each_chunk(group.first, [&](Positions positions) {
      Frame frame{positions, {}};
      for (std::size_t i : group.second) take(i, positions[0], cells_in(roots[i], frame));
    });
  }
}

void Evaluator::compute_whole(NodeId id) {
  const Node& node = graph_.nodes[id];
  Slot& slot = slots_[id];
  slot.low = make_tensor(exact_ && is_float(node.dtype) ? DType::F64 : node.dtype, slot.shape);
  slot.high = slot.low;
  if (node.op == Op::Matmul) {
    const std::size_t rank = slot.shape.size();
    multiply_matrices({.dtype = node.dtype,
                       .precision = Precision(node.dtype, exact_),
                       .batch = product_of(std::span(slot.shape).first(rank - 2)),
                       .rows = slot.shape[rank - 2],
                       .depth = slots_[node.args[0]].shape[rank - 1],
                       .columns = slot.shape[rank - 1],
                       .left = [&](Positions positions) { return cells_at(node.args[0], positions); },
                       .right = [&](Positions positions) { return cells_at(node.args[1], positions); }},
                      slot.low, slot.high);
  } else {
    for_each_chunk(slot.count, [&](Positions positions) {
      store_cells(cells_at(id, positions), positions[0], slot.low, slot.high);
    });
  }
  slot.ready = true;
}

Cells Evaluator::cells_at(NodeId id, Positions positions) {
  Frame frame{positions, {}};
  return compute(id, frame);
}

const Cells& Evaluator::cells_in(NodeId id, Frame& frame) {
  if (const auto known = frame.cells.find(id); known != frame.cells.end()) return known->second;
  Cells cells = compute(id, frame);
  return frame.cells[id] = std::move(cells);
}

Cells Evaluator::compute(NodeId id, Frame& frame) {
  const Node& node = graph_.nodes[id];
  const Slot& slot = slots_[id];
  const Positions positions = frame.positions;
  const auto filled = [&](Cell cell) { return Cells(positions.size(), cell); };
  if (positions.empty()) return {};
  if (slot.ready) return load_cells(slot.low, slot.high, positions);
  if (is_pointwise(node.op)) return pointwise(node, frame);
  if (is_reduction(node.op)) return reduce(id, positions);
  switch (node.op) {
    case Op::Input:
      return load_cells(inputs_[node.input], inputs_[node.input], positions);
    case Op::Constant:
      return filled(is_float(node.dtype) ? Cell{.real = {node.real, node.real}}
                                         : Cell{.whole = {node.integer, node.integer}});
    case Op::SizeValue:
      return filled({.whole = {node.size.evaluate(sizes_), node.size.evaluate(sizes_)}});
    case Op::Iota: {
      Cells cells(positions.size());
      for (std::size_t i = 0; i < cells.size(); ++i) cells[i].whole = {positions[i], positions[i]};
      return cells;
    }
    case Op::Reshape:
      return cells_in(node.args[0], frame);
    case Op::Cat:
      return concatenate(id, positions);
    case Op::Gather:
      return gather(id, frame);
    default:
      if (slots_[node.args[0]].count == 1) return filled(cells_at(node.args[0], Dims{0})[0]);
      return cells_at(node.args[0], (*slot.map)(positions));
  }
}

Cells Evaluator::pointwise(const Node& node, Frame& frame) {
  const auto operand = [&](std::size_t i) {
    return i < node.args.size() ? cells_in(node.args[i], frame).data() : nullptr;
  };
  const Operands operands{graph_.nodes[node.args[0]].dtype, operand(0), operand(1), operand(2)};
  Cells cells(frame.positions.size());
  if (node.op == Op::Convert) {
    apply_convert(node, operands, cells);
  } else if (is_float(operands.dtype)) {
    apply_real(node, operands, Precision(operands.dtype, exact_), cells);
  } else {
    apply_whole(node, operands, cells);
  }
  return cells;
}

Cells Evaluator::reduce(NodeId id, Positions positions) {
  const Node& node = graph_.nodes[id];
  const Slot& slot = slots_[id];
  const DType dtype = graph_.nodes[node.args[0]].dtype;
  const auto reducer = make_reducer(node.op, dtype, slot.terms, Precision(dtype, exact_));
  if (slot.terms == 0) return Cells(positions.size(), reducer->finish());

  // A chunk holds the terms of several short results, or a part of a long one's.
  const auto group = static_cast<std::size_t>(std::max<std::int64_t>(kChunk / slot.terms, 1));
  Cells results(positions.size());
  Dims steps;
  for (std::size_t first = 0; first < positions.size(); first += group) {
    const std::size_t members = std::min(group, positions.size() - first);
    for (std::int64_t start = 0; start < slot.terms; start += kChunk) {
      const std::int64_t length = std::min(kChunk, slot.terms - start);
      steps.resize(members * length);
      for (std::size_t i = 0; i < members; ++i) {
        std::iota(&steps[i * length], steps.data() + (i + 1) * length,
                  positions[first + i] * slot.terms + start);
      }
      const Cells terms = cells_at(node.args[0], (*slot.map)(steps));
      for (std::size_t i = 0; i < members; ++i) {
        reducer->add(std::span(terms).subspan(i * length, length));
        if (start + length == slot.terms) results[first + i] = reducer->finish();
      }
    }
  }
  return results;
}

Cells Evaluator::concatenate(NodeId id, Positions positions) {
  const Node& node = graph_.nodes[id];
  const int dim = node.dims[0];
  const std::int64_t inner = dense_strides(slots_[id].shape)[dim];
  Dims starts{0};  // of each part, within one index of the outer dimensions
  for (NodeId arg : node.args) starts.push_back(starts.back() + slots_[arg].shape[dim] * inner);

  std::vector<Dims> sources(node.args.size()), destinations(node.args.size());
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const std::int64_t outer = positions[i] / starts.back(), within = positions[i] % starts.back();
    const std::size_t part = std::upper_bound(starts.begin(), starts.end(), within) - starts.begin() - 1;
    sources[part].push_back(outer * (starts[part + 1] - starts[part]) + within - starts[part]);
    destinations[part].push_back(static_cast<std::int64_t>(i));
  }
  Cells cells(positions.size());
  for (std::size_t part = 0; part < sources.size(); ++part) {
    const Cells values = cells_at(node.args[part], sources[part]);
    for (std::size_t i = 0; i < values.size(); ++i) cells[destinations[part][i]] = values[i];
  }
  return cells;
}

Cells Evaluator::gather(NodeId id, Frame& frame) {
  const Node& node = graph_.nodes[id];
  const Dims& from = slots_[node.args[0]].shape;
  const std::int64_t size = from[node.dims[0]], stride = dense_strides(from)[node.dims[0]];
  Cells indices = cells_in(node.args[1], frame);
  Dims sources = (*slots_[id].map)(frame.positions);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    Whole& index = indices[i].whole;
    if (index.high < 0 || index.low >= size || size == 0) {
      fail(ErrorKind::WorkFailed, "index {} is out of range for size {} in '{}'", index.low, size,
           node.label);
    }
    index = {std::max<std::int64_t>(index.low, 0), std::min(index.high, size - 1)};
    sources[i] += index.low * stride;
  }
  Cells cells = cells_at(node.args[0], sources);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const std::int64_t others = indices[i].whole.high - indices[i].whole.low;
    if (others >= kMostIndexChoices) {
      cells[i] = is_float(node.dtype) ? Cell{.real = kAnything} : Cell{.whole = whole_range(node.dtype)};
    } else if (others > 0) {
      Dims choices(others);
      for (std::int64_t k = 0; k < others; ++k) choices[k] = sources[i] + (k + 1) * stride;
      for (const Cell& choice : cells_at(node.args[0], choices))
        cells[i] = hull(node.dtype, cells[i], choice);
    }
  }
  return cells;
}

}  // namespace autotune::codegen::reference
