#include "codegen/patterns/byte_products.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/graph/builder.h"
#include "codegen/graph/elements.h"
#include "codegen/patterns/dequantising.h"

namespace autotune::codegen {
namespace {

// A sum of this many terms of 255 x 255 fits an i32.
constexpr std::int64_t kDeepestExactSum = 33025;
// Bounds the recursion through an operand's views.
constexpr int kMostOperandSteps = 40;

// (codes - zero) x scale. Each has the operand's shape, and `zero` is i32.
struct Coded {
  NodeId codes = 0;
  std::optional<NodeId> zero;
  std::optional<NodeId> scale;
  int shift = 0;  // what was added to the codes to change their type, and is yet to be added to `zero`
};

// A dimension varies if one does among those that hold the same elements before the reshape.
std::vector<bool> varying_after_reshape(const std::vector<bool>& varies, const Shape& from, const Shape& to) {
  std::vector<bool> result(to.size());
  std::size_t begin = 0, first = 0;
  for (std::size_t end = 1; end <= to.size(); ++end) {
    std::size_t last = first;
    const Size count = element_count({to.begin() + begin, to.begin() + end});
    while (last < from.size() && element_count({from.begin() + first, from.begin() + last}) != count) ++last;
    if (end == to.size()) {
      last = from.size();
    } else if (element_count({from.begin() + first, from.begin() + last}) != count) {
      continue;
    }
    const bool any = std::count(varies.begin() + first, varies.begin() + last, true) > 0;
    for (; begin < end; ++begin) result[begin] = any;
    first = last;
  }
  return result;
}

class ByteProducts {
 public:
  Graph rewrite(const Graph& graph) && {
    const std::vector<bool> is_constant = find_plain_constants(graph);
    std::vector<NodeId> moved;
    bool has_changed = false;
    for (Node node : graph.nodes) {
      const bool is_product = node.op == Primitive::Matmul;
      // The signed side is the one that is packed, so it should be the constant.
      const bool swaps = is_product && is_constant[node.args[0]] && !is_constant[node.args[1]];
      for (NodeId& arg : node.args) arg = moved[arg];
      label_ = node.label;
      const std::optional<NodeId> product = is_product ? in_bytes(node, swaps) : std::nullopt;
      has_changed |= product.has_value();
      moved.push_back(product ? *product : table_.add(std::move(node)));
    }
    Graph result = graph;
    if (!has_changed) return result;
    std::vector<NodeId> results = graph.results;
    for (NodeId& id : results) id = moved[id];
    table_.move_into(result, results);
    return result;
  }

 private:
  NodeId add(Node node) {
    node.label = label_;
    return table_.add(std::move(node));
  }
  Shape shape(NodeId id) const { return table_[id].shape; }

  NodeId apply(Primitive op, NodeId a, NodeId b) {
    return add({.op = op, .dtype = table_[a].dtype, .shape = shape(a), .args = {a, b}});
  }
  NodeId converted(NodeId id, DType dtype) {
    return add({.op = Primitive::Convert, .dtype = dtype, .shape = shape(id), .args = {id}});
  }
  NodeId viewed(Node view, NodeId id) {
    view.dtype = table_[id].dtype;
    view.args = {id};
    return add(std::move(view));
  }
  NodeId expanded(NodeId id, const Shape& to) {
    if (element_count(shape(id)) == 1)
      id = viewed({.op = Primitive::Reshape, .shape = Shape(to.size(), 1)}, id);
    return viewed({.op = Primitive::Expand, .shape = to}, id);
  }
  NodeId number(const Size& value, DType dtype, const Shape& to) {
    return expanded(converted(add({.op = Primitive::SizeValue, .dtype = DType::I64, .size = value}), dtype),
                    to);
  }
  NodeId first_along(NodeId id, int dim) {
    return viewed({.op = Primitive::Slice, .shape = with_size(shape(id), dim, 1), .dims = {dim}}, id);
  }
  NodeId transposed(NodeId id) {
    Node view{.op = Primitive::Permute, .shape = shape(id), .dims = std::vector<int>(shape(id).size())};
    std::iota(view.dims.begin(), view.dims.end(), 0);
    std::swap(view.dims.back(), view.dims.end()[-2]);
    std::swap(view.shape.back(), view.shape.end()[-2]);
    return viewed(std::move(view), id);
  }
  bool is_zero(NodeId id) const {
    const Node* constant = table_.filling(id);
    return constant && constant->real == 0 && constant->integer == 0;
  }

  // The one number that a broadcast repeats.
  std::optional<NodeId> scalar_behind(NodeId id) const {
    while (is_layout(table_[id].op) && table_[id].op != Primitive::Cat && element_count(shape(id)) != 1)
      id = table_[id].args[0];
    return element_count(shape(id)) == 1 ? std::optional(id) : std::nullopt;
  }

  // For each dimension, whether the values may differ along it.
  std::vector<bool> varying(NodeId id, int steps = 0) const {
    const Node& node = table_[id];
    std::vector<bool> varies(node.shape.size(), true);
    const bool is_view = is_layout(node.op) && node.op != Primitive::Cat;
    if ((is_view || node.op == Primitive::Convert) && steps < kMostOperandSteps) {
      const std::vector<bool> before = varies = varying(node.args[0], steps + 1);
      if (node.op == Primitive::Reshape)
        varies = varying_after_reshape(before, shape(node.args[0]), node.shape);
      if (node.op == Primitive::Window) varies.push_back(before[node.dims[0]]);
      for (std::size_t dim = 0; node.op == Primitive::Permute && dim < before.size(); ++dim)
        varies[dim] = before[node.dims[dim]];
    }
    for (std::size_t dim = 0; dim < varies.size(); ++dim) varies[dim] = varies[dim] && node.shape[dim] != 1;
    return varies;
  }

  // As i32, if its values are those of the codes' type.
  std::optional<NodeId> zero_point(NodeId id, DType of_codes, int steps) {
    if (const Node* constant = table_.filling(id)) {
      const double value =
          is_float(constant->dtype) ? constant->real : static_cast<double>(constant->integer);
      const auto [low, high] = finite_limits(of_codes);
      return value >= low && value <= high && value == std::floor(value)
                 ? std::optional(converted(id, DType::I32))
                 : std::nullopt;
    }
    const std::optional<Coded> coded = split(id, of_codes, steps);
    if (!coded || coded->zero || coded->scale || coded->shift != 0) return std::nullopt;
    return converted_behind_views(coded->codes, DType::I32);
  }

  NodeId converted_behind_views(NodeId id, DType dtype) {
    const Node node = table_[id];
    const bool is_view = is_layout(node.op) && node.op != Primitive::Cat;
    return is_view && element_count(node.shape) != 1
               ? viewed(node, converted_behind_views(node.args[0], dtype))
               : converted(id, dtype);
  }

  // Padding with 0 is padding the codes with their zero point.
  std::optional<Coded> split_padded(Node cat, DType type, int steps) {
    const auto is_data = [&](NodeId part) { return !is_zero(part); };
    if (std::ranges::count_if(cat.args, is_data) != 1) return std::nullopt;
    std::optional<Coded> coded = split(*std::ranges::find_if(cat.args, is_data), type, steps);
    if (!coded) return std::nullopt;
    const auto zero = scalar_behind(coded->zero.value_or(number(0, DType::I32, {})));
    const auto scale = coded->scale ? scalar_behind(*coded->scale) : std::nullopt;
    if (!zero || coded->scale.has_value() != scale.has_value()) return std::nullopt;
    const NodeId filler = converted(shifted(*zero, coded->shift), type);
    for (NodeId& part : cat.args) part = is_data(part) ? coded->codes : expanded(filler, shape(part));
    cat.dtype = type;
    return Coded{add(cat), expanded(*zero, cat.shape),
                 scale ? std::optional(expanded(*scale, cat.shape)) : scale, coded->shift};
  }

  NodeId shifted(NodeId zero, int shift) {
    if (const Node* constant = table_.filling(zero))
      return number(constant->integer + shift, DType::I32, shape(zero));
    return shift == 0 ? zero : apply(Primitive::Add, zero, number(shift, DType::I32, shape(zero)));
  }

  // With codes of `type`, which is u8 or i8.
  std::optional<Coded> split(NodeId id, DType type, int steps) {
    const Node node = table_[id];
    if (node.args.empty() || byte_size(node.dtype) < 2 || ++steps > kMostOperandSteps) return std::nullopt;
    if (node.op == Primitive::Cat) return split_padded(node, type, steps);
    const NodeId first = node.args[0];
    if (const DType from = table_[first].dtype; node.op == Primitive::Convert && is_byte(from)) {
      if (is_unsigned(node.dtype)) return std::nullopt;
      if (from == type) return Coded{first};
      const NodeId flipped = apply(Primitive::Xor, converted(first, type), number(128, type, node.shape));
      return Coded{.codes = flipped, .shift = type == DType::U8 ? 128 : -128};
    }
    const bool passes_on = is_layout(node.op) || node.op == Primitive::Convert || node.op == Primitive::Sub ||
                           (node.op == Primitive::Mul && is_float(node.dtype));
    std::optional<Coded> coded =
        passes_on && !is_unsigned(node.dtype) ? split(first, type, steps) : std::nullopt;
    if (!coded) return std::nullopt;
    if (is_layout(node.op)) {
      coded->codes = viewed(node, coded->codes);
      if (coded->zero) coded->zero = viewed(node, *coded->zero);
      if (coded->scale) coded->scale = viewed(node, *coded->scale);
      return coded;
    }
    if (coded->scale || (node.op == Primitive::Sub && coded->zero)) return std::nullopt;
    if (node.op == Primitive::Mul) coded->scale = node.args[1];
    if (node.op != Primitive::Sub) return coded;
    const DType given = coded->shift == 0 ? type : type == DType::U8 ? DType::I8 : DType::U8;
    coded->zero = zero_point(node.args[1], given, steps);
    return coded->zero ? coded : std::nullopt;
  }

  // Its zero point, which is always set, and its scale have a size of 1 along `depth`.
  std::optional<Coded> operand(NodeId id, DType type, int depth) {
    std::optional<Coded> coded = split(id, type, 0);
    if (!coded) return std::nullopt;
    if (!coded->zero) coded->zero = number(0, DType::I32, shape(id));
    for (std::optional<NodeId>* parameter : {&coded->zero, &coded->scale}) {
      if (*parameter && varying(**parameter)[depth]) return std::nullopt;
      if (*parameter) *parameter = first_along(**parameter, depth);
    }
    coded->zero = shifted(*coded->zero, coded->shift);
    return coded;
  }

  // A batch that only repeats the codes is summed once.
  NodeId sum_along(NodeId codes, int dim) {
    if (table_[codes].op == Primitive::Expand && shape(table_[codes].args[0])[dim] == shape(codes)[dim])
      codes = table_[codes].args[0];
    const NodeId terms = converted(codes, DType::I32);
    return viewed({.op = Primitive::Sum, .shape = with_size(shape(terms), dim, 1), .dims = {dim}}, terms);
  }

  std::optional<NodeId> in_bytes(const Node& product, bool swaps) {
    const int last = static_cast<int>(product.shape.size()) - 1;
    const Size depth = shape(product.args[0]).back();
    if (product.dtype != DType::I32 && (product.dtype != DType::F32 || depth.upper() > kDeepestExactSum))
      return std::nullopt;
    const auto a = operand(swaps ? transposed(product.args[1]) : product.args[0], DType::U8, last);
    const auto b =
        a ? operand(swaps ? transposed(product.args[0]) : product.args[1], DType::I8, last - 1) : a;
    if (!b) return std::nullopt;

    const Shape result = with_size(shape(a->codes), last, shape(b->codes).back());
    NodeId sums = add({.op = Primitive::Matmul,
                       .dtype = DType::I32,
                       .shape = result,
                       .args = {converted(a->codes, DType::I32), converted(b->codes, DType::I32)}});
    const auto take_off = [&](NodeId zero, NodeId totals) {
      sums = apply(Primitive::Sub, sums,
                   apply(Primitive::Mul, expanded(zero, result), expanded(totals, result)));
    };
    if (!is_zero(*a->zero)) take_off(*a->zero, sum_along(b->codes, last - 1));
    if (!is_zero(*b->zero)) {
      const Shape column = shape(*a->zero);
      const NodeId of_zeros = apply(Primitive::Mul, *a->zero, number(depth, DType::I32, column));
      take_off(*b->zero, apply(Primitive::Sub, expanded(sum_along(a->codes, last), column), of_zeros));
    }
    sums = converted(sums, product.dtype);
    std::optional<NodeId> scale = a->scale ? a->scale : b->scale;
    if (scale) scale = expanded(*scale, result);
    // A vast scale and a tiny one cancel before they can overflow.
    if (a->scale && b->scale) scale = apply(Primitive::Mul, *scale, expanded(*b->scale, result));
    if (scale) sums = apply(Primitive::Mul, sums, *scale);
    return swaps ? transposed(sums) : sums;
  }

  NodeTable table_;
  std::string label_;
};

}  // namespace

Graph with_byte_products(const Graph& graph) {
  const bool has_bytes = std::ranges::any_of(graph.nodes, is_byte, &Node::dtype);
  return has_bytes ? ByteProducts().rewrite(graph) : graph;
}

bool is_byte_product(const Graph& graph, const Node& node) {
  const auto widens = [&](int arg, DType from) {
    const Node& operand = graph.nodes[node.args[arg]];
    return operand.op == Primitive::Convert && graph.nodes[operand.args[0]].dtype == from;
  };
  return node.op == Primitive::Matmul && node.dtype == DType::I32 && widens(0, DType::U8) &&
         widens(1, DType::I8);
}

}  // namespace autotune::codegen
