#include "codegen/lower/graph_facts.h"

#include <algorithm>

#include "codegen/graph/channels_last.h"
#include "codegen/lower/nest_cats.h"
#include "codegen/lower/program.h"
#include "codegen/patterns/byte_products.h"
#include "codegen/patterns/dequantising.h"

namespace autotune::codegen {
namespace {

// Bounds a stage's size, and with it the compiler's time and our recursion.
constexpr int kDeepestStage = 96;
// A reshape of a view divides each index of the last, so their text grows exponentially with such reshapes.
constexpr int kMostNestedReshapes = 4;
// A broadcast value that costs this much is computed once instead of in every row.
constexpr int kCostlyToRepeat = 8;

}  // namespace

int op_cost(Primitive op, DType dtype) {
  switch (op) {
    case Primitive::Div:
    case Primitive::Sqrt:
    case Primitive::Rsqrt:
      return 8;
    case Primitive::Exp:
    case Primitive::Erf:
      return 10;
    case Primitive::Expm1:
    case Primitive::Log:
    case Primitive::Log1p:
    case Primitive::Tanh:
    case Primitive::Sigmoid:
      return 16;
    case Primitive::Sin:
    case Primitive::Cos:
      return 24;
    case Primitive::Pow:
    case Primitive::FloorDiv:
    case Primitive::Remainder:
    case Primitive::Fmod:
      return 40;
    case Primitive::Maximum:
    case Primitive::Minimum:
      return is_float(dtype) ? 2 : 1;
    default:
      return is_pointwise(op) ? 1 : 0;
  }
}

GraphFacts::GraphFacts(const Graph& graph)
    : graph_(graph), uses_(graph.nodes.size()), users_(graph.nodes.size()) {
  for (const NodeId result : graph.results) ++uses_[result];
  for (auto id = static_cast<NodeId>(graph.nodes.size()) - 1; id >= 0; --id) {
    for (const NodeId arg : node(id).args) {
      ++uses_[arg];
      users_[arg].push_back(id);
    }
  }
}

NodeId GraphFacts::unexpanded(NodeId id) const {
  return node(id).op == Primitive::Expand ? node(id).args[0] : id;
}

bool GraphFacts::is_softmax(NodeId id) const {
  const Node& division = node(id);
  if (division.op != Primitive::Div || !is_normaliser(division.args[1])) return false;
  const NodeId powers = division.args[0];
  return node(unexpanded(division.args[1])).args[0] == powers && uses_[powers] == 2;
}

bool GraphFacts::is_below_maximum(NodeId id) const {
  if (node(id).op != Primitive::Sub) return false;
  const Node& subtrahend = node(unexpanded(node(id).args[1]));
  return subtrahend.op == Primitive::Amax && subtrahend.args[0] == node(id).args[0];
}

bool GraphFacts::is_normaliser(NodeId id) const {
  const Node& sum = node(unexpanded(id));
  if (sum.op != Primitive::Sum || node(sum.args[0]).op != Primitive::Exp) return false;
  const NodeId exponent = node(sum.args[0]).args[0];
  return is_below_maximum(exponent) && node(unexpanded(node(exponent).args[1])).dims == sum.dims;
}

// The normaliser built on this maximum, or its logarithm.
bool GraphFacts::is_nan_with_row_of(NodeId id, NodeId maximum) const {
  id = unexpanded(id);
  if (node(id).op == Primitive::Log) id = node(id).args[0];
  if (node(id).op != Primitive::Sum || !is_normaliser(id)) return false;
  const Node& difference = node(node(node(id).args[0]).args[0]);
  return unexpanded(difference.args[1]) == maximum;
}

bool GraphFacts::may_skip_nan(NodeId id) const {
  if (node(id).op != Primitive::Amax || !is_float(node(id).dtype)) return false;
  const auto is_nan_anyway = [&](NodeId other) { return is_nan_with_row_of(other, id); };
  for (std::vector<NodeId> unsure{id}; !unsure.empty();) {
    const NodeId value = unsure.back();
    unsure.pop_back();
    if (uses_[value] != users_[value].size()) return false;
    for (const NodeId user : users_[value]) {
      const Primitive op = node(user).op;
      const bool is_arithmetic =
          op == Primitive::Add || op == Primitive::Sub || op == Primitive::Mul || op == Primitive::Div;
      if (is_nan_anyway(user) || (is_arithmetic && std::ranges::any_of(node(user).args, is_nan_anyway)))
        continue;
      if (!(op == Primitive::Expand && value == id) && op != Primitive::Exp && !is_below_maximum(user))
        return false;
      unsure.push_back(user);
    }
  }
  return true;
}

bool GraphFacts::repeats_across_rows(const Node& expand) const {
  const Shape& from = node(expand.args[0]).shape;
  for (auto dim = std::ssize(from) - 1; dim >= 0; --dim) {
    if (expand.shape[dim] != 1) return from[dim] != 1;
  }
  return false;
}

bool GraphFacts::repeats_only_matrices(const Node& expand) const {
  const Shape& from = node(expand.args[0]).shape;
  return from.size() > 2 && std::equal(from.end() - 2, from.end(), expand.shape.end() - 2);
}

bool GraphFacts::regroups_a_view(const Node& reshape) const {
  if (reshape.op != Primitive::Reshape) return false;
  const auto without_ones = [](Shape shape) {
    std::erase(shape, Size(1));
    return shape;
  };
  const Node& source = node(reshape.args[0]);
  const bool is_dense =
      is_reduction(source.op) || source.op == Primitive::Matmul || source.op == Primitive::Input;
  return !is_dense && without_ones(source.shape) != without_ones(reshape.shape);
}

// It stops at a Window.
NodeId GraphFacts::behind_views(NodeId id) const {
  while (node(id).op >= Primitive::Reshape && node(id).op <= Primitive::Slice) id = node(id).args[0];
  return id;
}

NodeId GraphFacts::behind_padding(NodeId id) const {
  const auto varies = [&](NodeId part) { return node(behind_views(part)).op != Primitive::Constant; };
  while (node(id).op == Primitive::Cat && std::ranges::count_if(node(id).args, varies) == 1)
    id = *std::ranges::find_if(node(id).args, varies);
  return id;
}

// Follows the last dimension that is not 1 through views, to an input.
bool GraphFacts::lies_with_last_dim_contiguous(NodeId id) const {
  auto dim = std::ssize(node(id).shape) - 1;
  while (dim > 0 && node(id).shape[dim] == 1) --dim;
  const auto size_after = [](const Shape& shape, std::ptrdiff_t at) {
    return element_count({shape.begin() + at + 1, shape.end()});
  };
  for (; node(id).op != Primitive::Input; id = node(id).args[0]) {
    const Node& view = node(id);
    if (view.op < Primitive::Reshape || view.op > Primitive::Slice) return false;
    const Shape& from = node(view.args[0]).shape;
    if (view.op == Primitive::Permute) {
      dim = view.dims[dim];
    } else if (view.op == Primitive::Reshape) {
      auto same = std::ssize(from) - 1;
      while (same >= 0 && (from[same] == 1 || size_after(from, same) != size_after(view.shape, dim))) --same;
      if (same < 0 || !from[same].divide_exactly(view.shape[dim])) return false;
      dim = same;
    } else if (view.op == Primitive::Expand ? from[dim] == 1 : view.dims[0] == dim && view.step != 1) {
      return false;
    }
  }
  return graph_.signature.inputs[node(id).input].strides[dim] == 1;
}

bool GraphFacts::reduces_windows(const Node& reduction) const {
  if (!is_reduction(reduction.op)) return false;
  NodeId terms = reduction.args[0];
  if (node(terms).op == Primitive::Mul) terms = node(terms).args[0];
  return node(behind_views(terms)).op == Primitive::Window;
}

// A depthwise convolution's weights, with their channels last.
std::optional<NodeId> GraphFacts::factors_to_store(const Node& multiplication) const {
  if (node(behind_views(multiplication.args[0])).op != Primitive::Window) return std::nullopt;
  NodeId factors = multiplication.args[1];
  while (node(factors).op == Primitive::Expand || node(factors).op == Primitive::Reshape)
    factors = node(factors).args[0];
  const bool is_ready = node(factors).op != Primitive::Permute || lies_with_last_dim_contiguous(factors);
  return is_ready ? std::nullopt : std::optional(factors);
}

// A product reads each window where it lies, which takes the padding to be there too. Rows of bytes are
// always read in place, in steps that may pass their end, which only a temporary allows.
std::optional<NodeId> GraphFacts::rows_to_store(const Node& product) const {
  const bool is_bytes = is_byte_product(graph_, product);
  const NodeId rows = is_bytes ? node(product.args[0]).args[0] : product.args[0];
  NodeId source = unexpanded(rows);
  if (!is_bytes && node(behind_views(rows)).op != Primitive::Window) return std::nullopt;
  for (NodeId deeper = behind_views(rows); node(deeper).op == Primitive::Window;
       deeper = behind_views(source))
    source = node(deeper).args[0];
  const bool has_whole_steps = !is_bytes || (node(source).shape.back().divide_exactly(kByteRunStep) &&
                                             node(rows).shape.back().divide_exactly(kByteRunStep));
  return has_whole_steps && lies_with_last_dim_contiguous(source) ? std::nullopt : std::optional(source);
}

// What a node that reads windows, or sorts, wants to find in memory.
std::optional<NodeId> GraphFacts::operand_to_store(const Node& reader, const std::vector<int>& cost) const {
  if (is_sort(reader.op)) {
    const Node& keys = node(reader.args[0]);
    const bool is_ready =
        keys.op == Primitive::Input && graph_.signature.inputs[keys.input].strides.back() == 1;
    return is_ready ? std::nullopt : std::optional(reader.args[0]);
  }
  if (reader.op == Primitive::Window) {
    // Windows that overlap would repeat its arithmetic.
    const NodeId source = behind_padding(reader.args[0]);
    const bool overlaps = reader.shape.back().upper() > reader.step;
    const bool is_first = node(behind_views(source)).op != Primitive::Window;
    return is_first && overlaps && cost[source] > 0 ? std::optional(source) : std::nullopt;
  }
  return reader.op == Primitive::Mul ? factors_to_store(reader) : std::nullopt;
}

bool GraphFacts::is_cheap_codes(NodeId id, const std::vector<bool>& decodes) const {
  id = behind_views(id);
  return node(id).op == Primitive::Xor ? is_byte(node(id).dtype) : decodes[id];
}

// The sums that correct a product of bytes are stored too, or they would claim the rows of a stage.
void GraphFacts::store_for_products(std::vector<bool>& stored) const {
  bool has_bytes = false;
  for (const Node& product : graph_.nodes) {
    if (product.op != Primitive::Matmul) continue;
    if (const auto rows = rows_to_store(product)) stored[*rows] = true;
    has_bytes |= is_byte_product(graph_, product);
  }
  for (NodeId id = 0; has_bytes && id < std::ssize(stored); ++id) {
    if (node(id).op != Primitive::Sum || node(id).dtype != DType::I32) continue;
    const Node& terms = node(node(id).args[0]);
    if (terms.op == Primitive::Convert && is_byte(node(terms.args[0]).dtype)) stored[id] = true;
  }
}

std::vector<bool> GraphFacts::nodes_worth_storing() const {
  const std::size_t count = graph_.nodes.size();
  std::vector<bool> stored(count);
  std::vector<int> depth(count);
  std::vector<int> cost(count);  // of the dearest path back to memory or to a reduction
  std::vector<int> reshapes(count);
  std::vector<bool> follows_reduction(count);
  std::vector<bool> is_normalised(count);  // by a reduction that is broadcast back
  const std::vector<bool> channels_last = find_channels_last(graph_);
  const std::vector<bool> is_constant = find_plain_constants(graph_), decodes = find_dequantising(graph_);
  std::vector<bool> is_packed(count);  // weights that would be larger if they were stored
  store_for_products(stored);
  for (NodeId id = 0; id < count; ++id) {
    const Node& current = node(id);
    const auto is_packed_node = [&](NodeId arg) -> bool { return is_packed[arg]; };
    is_packed[id] = is_constant[id] && (decodes[id] || std::ranges::any_of(current.args, is_packed_node));
    if (is_line(current.op)) stored[id] = true;
    // Windows would sooner widen bytes again than read them widened.
    if (const auto operand = operand_to_store(current, cost);
        operand && !(current.op == Primitive::Window && is_cheap_codes(*operand, decodes))) {
      stored[*operand] = true;
    }
    const auto has_channels_last = [&](NodeId user) { return channels_last[user]; };
    if (current.op == Primitive::Expand &&
        (repeats_across_rows(current) || std::ranges::any_of(users_[id], has_channels_last))) {
      // What follows a reduction is left to the choice of whether to fuse that reduction.
      const NodeId source = current.args[0];
      // A batch of products shares its weights anyway, and the number of a block is only an index.
      const bool stays_packed =
          is_packed[source] && (current.dtype == DType::I64 || repeats_only_matrices(current));
      if (cost[source] >= kCostlyToRepeat && !follows_reduction[source] && !stays_packed)
        stored[source] = true;
    }
    // As a product's prologue, a softmax would take a pass for each reduction, and then its `exp` again.
    for (NodeId operand : current.op == Primitive::Matmul ? current.args : std::vector<NodeId>()) {
      while (is_layout(node(operand).op) && node(operand).op != Primitive::Cat)
        operand = node(operand).args[0];
      if (is_pointwise(node(operand).op) && is_normalised[operand] &&
          cost[operand] >= op_cost(Primitive::Exp, DType::F32))
        stored[operand] = true;
    }
    for (const NodeId arg : current.args) {
      if (stored[arg]) continue;
      if (current.op != Primitive::Matmul &&
          (is_normalised[arg] || (current.op == Primitive::Expand && follows_reduction[arg])))
        is_normalised[id] = true;
      depth[id] = std::max(depth[id], depth[arg] + 1);
      if (current.op != Primitive::Matmul) reshapes[id] = std::max(reshapes[id], reshapes[arg]);
      if (current.op != Primitive::Expand) {
        cost[id] = std::max(cost[id], cost[arg]);
        if (follows_reduction[arg]) follows_reduction[id] = true;
      }
    }
    cost[id] += op_cost(current.op, current.dtype);
    if (is_reduction(current.op)) follows_reduction[id] = true;
    if (regroups_a_view(current) && ++reshapes[id] > kMostNestedReshapes) stored[id] = true;
    if (current.op == Primitive::Cat && current.args.size() >= kMostCatParts) stored[id] = true;
    // A stored broadcast would waste memory.
    if (depth[id] > kDeepestStage && current.op != Primitive::Expand) stored[id] = true;
  }
  store_reduced_products(stored);
  return stored;
}

// A stage that met such a product or pool first would take it, and then have no room for the reduction.
void GraphFacts::store_reduced_products(std::vector<bool>& stored) const {
  std::vector<bool> is_reduced(stored.size());
  for (auto id = static_cast<NodeId>(stored.size()) - 1; id >= 0; --id) {
    const Node& current = node(id);
    if (current.op == Primitive::Matmul || reduces_windows(current)) {
      if (is_reduced[id]) stored[id] = true;
    } else if (is_reduction(current.op) || (is_reduced[id] && !stored[id])) {
      for (const NodeId arg : current.args) is_reduced[arg] = true;
    }
  }
}

}  // namespace autotune::codegen
