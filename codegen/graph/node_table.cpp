#include "codegen/graph/node_table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace autotune::codegen {
namespace {

constexpr unsigned kFitsF16 = 1;
constexpr unsigned kFitsBf16 = 2;

bool is_empty_shape(const Shape& shape) { return std::ranges::count(shape, Size(0)) > 0; }

double round_real(double value, Primitive rounding) {
  const auto single = static_cast<float>(value);
  return rounding == Primitive::RoundToF16 ? f16_to_float(float_to_f16(single))
                                           : bf16_to_float(float_to_bf16(single));
}

std::int64_t wrap_integer(std::int64_t value, DType dtype) {
  const int unused_bits = 64 - 8 * byte_size(dtype);
  if (is_unsigned(dtype)) return static_cast<std::int64_t>(value & UINT64_MAX >> unused_bits);
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(value) << unused_bits) >> unused_bits;
}

}  // namespace

Node convert_constant(const Node& constant, DType compute) {
  Node result{.op = Primitive::Constant, .dtype = compute};
  const bool from_real = is_float(constant.dtype);
  if (constant.dtype == DType::U64 && is_float(compute)) {
    const auto value = static_cast<std::uint64_t>(constant.integer);
    result.real = compute == DType::F64 ? static_cast<double>(value) : static_cast<float>(value);
  } else if (compute == DType::U64 && constant.real >= 0x1p63 && constant.real < 0x1p64) {
    result.integer = static_cast<std::int64_t>(static_cast<std::uint64_t>(constant.real));
  } else if (compute == DType::F64) {
    result.real = from_real ? constant.real : static_cast<double>(constant.integer);
  } else if (compute == DType::F32) {
    result.real = from_real ? static_cast<float>(constant.real) : static_cast<float>(constant.integer);
  } else if (compute == DType::Bool) {
    result.integer = from_real ? constant.real != 0 : constant.integer != 0;
  } else if (!from_real) {
    result.integer = wrap_integer(constant.integer, compute);
  } else {
    const bool fits = std::abs(constant.real) < 0x1p63;
    result.integer = wrap_integer(fits ? static_cast<std::int64_t>(constant.real) : INT64_MIN, compute);
  }
  return result;
}

NodeId NodeTable::add(Node node) {
  if (node.op != Primitive::Input && is_empty_shape(node.shape)) return fill(0, node);
  if (is_reduction(node.op)) return add_reduction(std::move(node));
  if (is_layout(node.op)) return add_layout(std::move(node));
  if (is_scatter(node.op) && is_empty_shape(nodes_[node.args[1]].shape)) return node.args[0];
  switch (node.op) {
    case Primitive::SizeValue:
      if (const auto value = node.size.constant()) return fill(*value, node);
      break;
    case Primitive::Iota:
      if (node.shape[0] == 1) return fill(0, node);
      break;
    case Primitive::Convert:
      if (nodes_[node.args[0]].dtype == node.dtype) return node.args[0];
      if (const Node* constant = filling(node.args[0])) return fill(*constant, node);
      break;
    case Primitive::RoundToF16:
    case Primitive::RoundToBf16:
      if (exact_[node.args[0]] & (node.op == Primitive::RoundToF16 ? kFitsF16 : kFitsBf16))
        return node.args[0];
      if (const Node* constant = filling(node.args[0])) {
        return fill({.dtype = DType::F32, .real = round_real(constant->real, node.op)}, node);
      }
      break;
    case Primitive::Matmul:
      if (nodes_[node.args[0]].shape.back() == 0) return fill(0, node);
      break;
    default:
      break;
  }
  return intern(std::move(node));
}

NodeId NodeTable::add_reduction(Node node) {
  const Shape& from = nodes_[node.args[0]].shape;
  if (is_empty_shape(from))
    return fill(node.op == Primitive::Prod || node.op == Primitive::Amin ? 1 : 0, node);
  std::erase_if(node.dims, [&](int dim) { return from[dim] == 1; });
  if (!node.dims.empty()) return intern(std::move(node));
  if (node.op == Primitive::Argmax || node.op == Primitive::Argmin) return fill(0, node);
  if (node.op != Primitive::Sum || !has_mends() || !may_be_negative_zero(node.args[0])) return node.args[0];
  // A sum starts from +0, also when it has one term.
  node.op = Primitive::Add;
  node.args.push_back(fill(0, node));
  return intern(std::move(node));
}

bool NodeTable::may_be_negative_zero(NodeId id) const {
  while (is_layout(nodes_[id].op) && nodes_[id].op != Primitive::Cat) id = nodes_[id].args[0];
  const Node& node = nodes_[id];
  if (!is_float(node.dtype)) return false;
  switch (node.op) {
    case Primitive::Constant:
      return node.real == 0 && std::signbit(node.real);
    case Primitive::Convert:
      return is_float(nodes_[node.args[0]].dtype);
    case Primitive::Mul:
      return node.args[0] != node.args[1];
    case Primitive::Abs:
    case Primitive::Exp:
    case Primitive::Sigmoid:
    case Primitive::Sum:
    case Primitive::Matmul:
      return false;
    default:
      return true;
  }
}

NodeId NodeTable::add_layout(Node node) {
  if (node.op == Primitive::Cat) {
    std::erase_if(node.args, [&](NodeId part) { return is_empty_shape(nodes_[part].shape); });
    return node.args.size() == 1 ? node.args[0] : intern(std::move(node));
  }
  if (const Node* constant = filling(node.args[0])) return fill(*constant, node);
  if (const Node& inner = nodes_[node.args[0]]; inner.op == node.op && node.op < Primitive::Slice) {
    for (int& dim : node.dims) dim = inner.dims[dim];
    node.args = inner.args;
  }
  bool changes_nothing = node.shape == nodes_[node.args[0]].shape;
  if (node.op == Primitive::Permute) changes_nothing = std::ranges::is_sorted(node.dims);
  if (node.op == Primitive::Slice) {
    if (node.shape[node.dims[0]] == 1) node.step = 1;
    changes_nothing = changes_nothing && node.step == 1;
  }
  return changes_nothing ? node.args[0] : intern(std::move(node));
}

NodeId NodeTable::fill(std::int64_t value, const Node& like) {
  return fill({.dtype = DType::I64, .integer = value}, like);
}

NodeId NodeTable::fill(Node constant, const Node& like) {
  constant = convert_constant(constant, like.dtype);
  constant.label = like.label;
  NodeId id = intern(std::move(constant));
  const Shape ones(like.shape.size(), 1);
  const auto lay_out = [&](Primitive op, const Shape& shape) {
    return intern({.op = op, .dtype = like.dtype, .shape = shape, .args = {id}, .label = like.label});
  };
  if (!ones.empty()) id = lay_out(Primitive::Reshape, ones);
  return like.shape == ones ? id : lay_out(Primitive::Expand, like.shape);
}

const Node* NodeTable::filling(NodeId id) const {
  if (nodes_[id].op == Primitive::Expand) id = nodes_[id].args[0];
  if (nodes_[id].op == Primitive::Reshape) id = nodes_[id].args[0];
  return nodes_[id].op == Primitive::Constant ? &nodes_[id] : nullptr;
}

NodeId NodeTable::intern(Node node) {
  if (std::isnan(node.real)) node.real = std::numeric_limits<double>::quiet_NaN();
  Key key{node.args,    node.op,   node.dtype, node.input, std::bit_cast<std::uint64_t>(node.real),
          node.integer, node.step, node.dims,  node.size,  node.shape};
  const auto [entry, is_new] = known_.try_emplace(std::move(key), static_cast<NodeId>(nodes_.size()));
  if (is_new) {
    exact_.push_back(exactness(node));
    nodes_.push_back(std::move(node));
  }
  return entry->second;
}

void NodeTable::mark_exact(NodeId id, DType narrow) {
  exact_[id] |= narrow == DType::F16 ? kFitsF16 : kFitsBf16;
}

unsigned NodeTable::exactness(const Node& node) const {
  if (node.dtype != DType::F32) return 0;
  switch (node.op) {
    case Primitive::Constant:
      return (round_real(node.real, Primitive::RoundToF16) == node.real ? kFitsF16 : 0) |
             (round_real(node.real, Primitive::RoundToBf16) == node.real ? kFitsBf16 : 0);
    case Primitive::RoundToF16:
      return kFitsF16;
    case Primitive::RoundToBf16:
      return kFitsBf16;
    case Primitive::Convert:
      return byte_size(nodes_[node.args[0]].dtype) == 1 ? kFitsF16 | kFitsBf16 : 0;
    case Primitive::Sign:
      return kFitsF16 | kFitsBf16;
    default:
      break;
  }
  // These only pick among their operands' values, or flip a sign.
  constexpr Primitive kPicking[] = {Primitive::Neg,   Primitive::Abs,  Primitive::Maximum, Primitive::Minimum,
                                    Primitive::Where, Primitive::Amax, Primitive::Amin,    Primitive::Gather};
  if (!is_layout(node.op) && std::ranges::count(kPicking, node.op) == 0) return 0;
  unsigned fits = kFitsF16 | kFitsBf16;
  for (const NodeId arg : node.args) {
    if (nodes_[arg].dtype == DType::F32) fits &= exact_[arg];
  }
  return fits;
}

void NodeTable::move_into(Graph& graph, const std::vector<NodeId>& results) {
  graph.nodes.clear();
  graph.results.clear();
  std::vector<NodeId> placed(nodes_.size(), -1);
  std::vector<std::pair<NodeId, std::size_t>> path;  // a node, and how many of its operands are placed
  for (const NodeId result : results) {
    if (placed[result] < 0) path.emplace_back(result, 0);
    while (!path.empty()) {
      const auto [id, done] = path.back();
      Node& node = nodes_[id];
      if (done < node.args.size()) {
        ++path.back().second;
        if (placed[node.args[done]] < 0) path.emplace_back(node.args[done], 0);
        continue;
      }
      for (NodeId& arg : node.args) arg = placed[arg];
      placed[id] = static_cast<NodeId>(graph.nodes.size());
      graph.nodes.push_back(std::move(node));
      path.pop_back();
    }
    graph.results.push_back(placed[result]);
  }
  *this = {};
}

}  // namespace autotune::codegen
