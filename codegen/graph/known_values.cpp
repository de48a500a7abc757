#include "codegen/graph/known_values.h"

#include <algorithm>
#include <cmath>

#include "codegen/graph/elements.h"

namespace autotune::codegen {
namespace {

constexpr std::int64_t kMostKnownElements = 1024;

using Position = std::vector<std::int64_t>;

bool is_small(const Shape& shape) {
  const auto count = element_count(shape).constant();
  return count && *count <= kMostKnownElements;
}

Position position_of(std::int64_t offset, const Shape& shape) {
  Position position(shape.size());
  for (std::size_t i = shape.size(); i-- > 0;) {
    position[i] = offset % *shape[i].constant();
    offset /= *shape[i].constant();
  }
  return position;
}

// A size of 1 takes any index, as in a broadcast.
std::int64_t offset_of(const Position& position, const Shape& shape) {
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < shape.size(); ++i)
    offset = offset * *shape[i].constant() + (shape[i] == 1 ? 0 : position[i]);
  return offset;
}

std::optional<double> on_reals(Primitive op, double a, double b) {
  // clang-format off
  switch (op) {
    case Primitive::Neg: return -a;
    case Primitive::Abs: return std::abs(a);
    case Primitive::Sqrt: return std::sqrt(a);
    case Primitive::Floor: return std::floor(a);
    case Primitive::Ceil: return std::ceil(a);
    case Primitive::Trunc: return std::trunc(a);
    case Primitive::Add: return a + b;
    case Primitive::Sub: return a - b;
    case Primitive::Mul: return a * b;
    case Primitive::Div: return a / b;
    case Primitive::Pow: return std::pow(a, b);
    case Primitive::Maximum: return a > b || std::isnan(a) ? a : b;
    case Primitive::Minimum: return a < b || std::isnan(a) ? a : b;
    case Primitive::Eq: return a == b;
    case Primitive::Ne: return a != b;
    case Primitive::Lt: return a < b;
    case Primitive::Le: return a <= b;
    case Primitive::Convert: return a;
    default: return std::nullopt;
  }
  // clang-format on
}

KnownElement known_constant(const Node& constant) { return {constant.integer, constant.real}; }

}  // namespace

std::optional<KnownValues::Elements> KnownValues::find(const Value& value, const InputContents& contents) {
  if (value.is_number()) return Elements{{value.integer_, value.real_}};
  std::vector<NodeId> pending{value.node_};
  while (!pending.empty()) {
    const NodeId id = pending.back();
    const Node& node = builder_.nodes_[id];
    if (!is_small(node.shape)) return std::nullopt;
    const std::size_t depth = pending.size();
    std::ranges::copy_if(node.args, std::back_inserter(pending),
                         [&](NodeId arg) { return !known_.contains(arg); });
    if (pending.size() > depth) continue;
    pending.pop_back();
    if (known_.contains(id)) continue;
    auto elements = evaluate(node, contents);
    if (!elements) return std::nullopt;
    known_[id] = std::move(*elements);
  }
  return known_.at(value.node_);
}

std::optional<Size> KnownValues::size_behind(const Value& value) {
  constexpr std::int64_t kMostExactInF32 = 1 << 24;
  if (value.is_number() || element_count(value.shape()) != 1) return std::nullopt;
  NodeId id = value.node_;
  for (; is_float(builder_.nodes_[id].dtype); id = builder_.nodes_[id].args[0]) {
    const Primitive op = builder_.nodes_[id].op;
    if (op != Primitive::Reshape && op != Primitive::Convert) return std::nullopt;
  }
  const auto elements = find(Value(id, builder_.nodes_[id].dtype, builder_.nodes_[id].shape));
  const bool is_exact = elements && elements->front().integer.lower() >= 0 &&
                        elements->front().integer.upper() <= kMostExactInF32;
  return is_exact ? std::optional(elements->front().integer) : std::nullopt;
}

std::optional<KnownValues::Elements> KnownValues::evaluate(const Node& node,
                                                           const InputContents& contents) const {
  Elements result(*element_count(node.shape).constant());
  if (result.empty()) return result;
  if (node.op == Primitive::Input) return read_input(node, contents);
  if (node.op == Primitive::Constant) return Elements{known_constant(node)};
  if (node.op == Primitive::SizeValue) return Elements{{node.size}};
  if (is_layout(node.op) || node.op == Primitive::Gather) return rearrange(node);
  if (is_reduction(node.op)) return reduce(node);
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const auto operand = [&](std::size_t k) {
      return known_.at(node.args[std::min(k, node.args.size() - 1)])[i];
    };
    std::optional<KnownElement> element;
    if (node.op == Primitive::Iota) {
      element = {i};
    } else if (node.op == Primitive::Where) {
      element = operand(operand(0).integer == 0 ? 2 : 1);
    } else if (is_pointwise(node.op)) {
      element = apply(node.op, builder_.nodes_[node.args[0]].dtype, node.dtype, operand(0), operand(1));
    }
    if (!element) return std::nullopt;
    result[i] = *element;
  }
  return result;
}

std::optional<KnownValues::Elements> KnownValues::read_input(const Node& node,
                                                             const InputContents& contents) const {
  const TensorSpec& spec = builder_.graph_.signature.inputs[node.input];
  const Tensor* tensor = builder_.graph_.input_data[node.input].value.get();
  if (!tensor && contents) tensor = contents(spec.name);
  if (!tensor || tensor->dtype != spec.dtype || element_count(spec.shape) != tensor->count())
    return std::nullopt;
  Elements result;
  for (std::int64_t i = 0; i < tensor->count(); ++i) {
    result.push_back(is_float(spec.dtype) ? KnownElement{0, real_at(*tensor, i)}
                                          : KnownElement{integer_at(*tensor, i)});
  }
  return result;
}

std::optional<KnownValues::Elements> KnownValues::rearrange(const Node& node) const {
  if (node.op == Primitive::Reshape) return known_.at(node.args[0]);
  Elements result(*element_count(node.shape).constant());
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const Position to = position_of(i, node.shape);
    Position from = to;
    auto source = node.args.begin();
    const auto source_size = [&] { return *builder_.nodes_[*source].shape[node.dims[0]].constant(); };
    if (node.op == Primitive::Permute) {
      for (std::size_t dim = 0; dim < to.size(); ++dim) from[node.dims[dim]] = to[dim];
    } else if (node.op == Primitive::Cat) {
      for (std::int64_t& index = from[node.dims[0]]; index >= source_size(); ++source) index -= source_size();
    } else if (node.op == Primitive::Window) {
      from[node.dims[0]] = to[node.dims[0]] * node.step + to.back() * node.integer;
    } else if (node.op != Primitive::Expand) {
      const auto index = node.op == Primitive::Gather ? known_.at(node.args[1])[i].integer.constant()
                                                      : (node.size + to[node.dims[0]] * node.step).constant();
      if (!index || *index < 0 || *index >= source_size()) return std::nullopt;
      from[node.dims[0]] = *index;
    }
    result[i] = known_.at(*source)[offset_of(from, builder_.nodes_[*source].shape)];
  }
  return result;
}

std::optional<KnownValues::Elements> KnownValues::reduce(const Node& node) const {
  if (node.op > Primitive::Amin) return std::nullopt;
  constexpr Primitive kSteps[] = {Primitive::Add, Primitive::Mul, Primitive::Maximum, Primitive::Minimum};
  const Primitive step = kSteps[static_cast<int>(node.op) - static_cast<int>(Primitive::Sum)];
  const Elements& values = known_.at(node.args[0]);
  Elements result;
  for (std::int64_t i = 0; i < values.size(); ++i) {
    const std::int64_t slot = offset_of(position_of(i, builder_.nodes_[node.args[0]].shape), node.shape);
    if (slot == result.size()) {
      result.push_back(values[i]);
    } else if (const auto next = apply(step, node.dtype, node.dtype, result[slot], values[i])) {
      result[slot] = *next;
    } else {
      return std::nullopt;
    }
  }
  return result;
}

std::optional<KnownElement> KnownValues::apply(Primitive op, DType from, DType to, const KnownElement& a,
                                               const KnownElement& b) const {
  const bool is_logical = op == Primitive::Not || (op >= Primitive::And && op <= Primitive::Xor);
  if ((is_logical && from != DType::Bool) || from == DType::U64) return std::nullopt;
  if (is_float(from)) {
    const auto real = on_reals(op, a.real, b.real);
    if (!real) return std::nullopt;
    return known_constant(convert_constant({.dtype = DType::F64, .real = *real}, to));
  }
  const bool tests_truth = op == Primitive::Convert && to == DType::Bool;
  const auto integer =
      tests_truth ? on_integers(Primitive::Ne, a.integer, 0) : on_integers(op, a.integer, b.integer);
  if (!integer) return std::nullopt;
  if (const auto value = integer->constant()) {
    return known_constant(convert_constant({.dtype = DType::I64, .integer = *value}, to));
  }
  const auto [lowest, highest] = finite_limits(to);
  const bool fits =
      static_cast<double>(integer->lower()) >= lowest && static_cast<double>(integer->upper()) <= highest;
  return !is_float(to) && fits ? std::optional(KnownElement{*integer}) : std::nullopt;
}

std::optional<Size> KnownValues::on_integers(Primitive op, const Size& a, const Size& b) const {
  const auto less = [&](const Size& x, const Size& y) {
    return x.upper() < y.lower() || builder_.always_at_most(1, y - x);
  };
  const auto decide = [](bool yes, bool no) { return yes || no ? std::optional<Size>(yes) : std::nullopt; };
  const bool divides = op == Primitive::FloorDiv || op == Primitive::Remainder || op == Primitive::Fmod;
  if (divides && b.lower() <= 0 && b.upper() >= 0) return std::nullopt;
  // clang-format off
  switch (op) {
    case Primitive::Convert: return a;
    case Primitive::Neg: return 0 - a;
    case Primitive::Abs: return max(a, 0 - a);
    case Primitive::Not: return 1 - a;
    case Primitive::Add: return a + b;
    case Primitive::Sub: return a - b;
    case Primitive::Mul: return a * b;
    case Primitive::FloorDiv: return floor_div(a, b);
    case Primitive::Remainder: return a - floor_div(a, b) * b;
    case Primitive::Maximum: case Primitive::Or: return max(a, b);
    case Primitive::Minimum: case Primitive::And: return min(a, b);
    case Primitive::Eq: return decide(a == b, less(a, b) || less(b, a));
    case Primitive::Ne: case Primitive::Xor: return decide(less(a, b) || less(b, a), a == b);
    case Primitive::Lt: return decide(less(a, b), builder_.always_at_most(b, a));
    case Primitive::Le: return decide(builder_.always_at_most(a, b), less(b, a));
    default: break;
  }
  // clang-format on
  if (op != Primitive::Fmod) return std::nullopt;
  const Size divisor = max(b, 0 - b), above = max(a, 0), below = max(0 - a, 0);
  return a - (floor_div(above, divisor) - floor_div(below, divisor)) * divisor;
}

}  // namespace autotune::codegen
