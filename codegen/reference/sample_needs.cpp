#include "codegen/reference/sample_needs.h"

#include <optional>

#include "codegen/graph/elements.h"
#include "codegen/reference/index_map.h"

namespace autotune::codegen::reference {
namespace {

constexpr Real kNotNegative{0, kInfinity};

Real type_limits(DType type) {
  if (is_float(type)) return kAnyNumber;
  const auto [low, high] = finite_limits(type);
  return {low, high};
}

bool covers(Real outer, Real inner) { return outer.low <= inner.low && inner.high <= outer.high; }

// Whether the node's elements are just some of its first operand's, or close to them.
bool passes_values_on(Primitive op) {
  return (is_layout(op) && op != Primitive::Cat) || op == Primitive::Gather || op == Primitive::Convert ||
         op == Primitive::RoundToF16 || op == Primitive::RoundToBf16;
}

bool is_plain_arithmetic(Primitive op) {
  return op == Primitive::Neg || op == Primitive::Abs || op == Primitive::Add || op == Primitive::Sub ||
         op == Primitive::Mul;
}

// The operand at whose 0 the node has no finite value.
std::optional<NodeId> pole_operand(const Node& node) {
  if (node.op == Primitive::Rsqrt || node.op == Primitive::Log || node.op == Primitive::Pow)
    return node.args[0];
  if (node.op >= Primitive::Div && node.op <= Primitive::Fmod) return node.args[1];
  return std::nullopt;
}

class NeedAnalysis {
 public:
  NeedAnalysis(const Graph& graph, const SymbolValues& sizes)
      : graph_(graph), sizes_(sizes), needs_(graph.nodes.size()) {
    for (const Node& node : graph.nodes) {
      const Real known = natural_bounds(node);
      bounds_.push_back(known.low <= known.high ? known : kAnyNumber);
      products_ += node.op == Primitive::Matmul;
    }
  }

  std::vector<SampleNeed> run() {
    std::vector<SampleNeed> inputs(graph_.signature.inputs.size());
    for (auto id = static_cast<NodeId>(needs_.size()); id-- > 0;) {
      const Node& node = graph_.nodes[id];
      if (node.op == Primitive::Input) inputs[node.input] = needs_[id];
      if (node.args.empty()) continue;
      pass_down(node, needs_[id]);
      demand(node);
    }
    return inputs;
  }

 private:
  double size_of(NodeId id, int dim) const {
    return static_cast<double>(graph_.nodes[id].shape[dim].evaluate(sizes_));
  }

  double terms_of(const Node& reduction) const {
    double terms = 1;
    for (int dim : reduction.dims) terms *= size_of(reduction.args[0], dim);
    return std::max(terms, 1.0);
  }

  // What the node stays within, whatever the samples are.
  Real natural_bounds(const Node& node) const {
    const Real a = node.args.empty() ? kAnyNumber : bounds_[node.args[0]];
    const Real b = node.args.size() < 2 ? kAnyNumber : bounds_[node.args[1]];
    const auto exactly = [](auto value) {
      return Real{static_cast<double>(value), static_cast<double>(value)};
    };
    if (node.dtype == DType::Bool) return {0, 1};
    if (passes_values_on(node.op)) return a;
    if (is_sort(node.op)) return {0, size_of(node.args[0], node.dims[0]) - 1};
    // clang-format off
    switch (node.op) {
      case Primitive::Input: {
        const auto& range = graph_.input_data[node.input].range;
        return range ? Real{range->low, range->high} : is_unsigned(node.dtype) ? kNotNegative : kAnyNumber;
      }
      case Primitive::Constant: return is_float(node.dtype) ? exactly(node.real) : exactly(node.integer);
      case Primitive::SizeValue: return exactly(node.size.evaluate(sizes_));
      case Primitive::Iota: return {0, static_cast<double>(node.shape[0].evaluate(sizes_) - 1)};
      case Primitive::Neg: return {-a.high, -a.low};
      case Primitive::Abs: case Primitive::Sqrt: case Primitive::Rsqrt: case Primitive::Exp: return kNotNegative;
      case Primitive::Sigmoid: return {0, 1};
      case Primitive::Sin: case Primitive::Cos: case Primitive::Tanh: case Primitive::Erf: case Primitive::Sign: return {-1, 1};
      case Primitive::Add: return {a.low + b.low, a.high + b.high};
      case Primitive::Sub: return {a.low - b.high, a.high - b.low};
      case Primitive::Mul:
        if (a.is_finite() && b.is_finite()) return multiply(a, b);
        return node.args[0] == node.args[1] || (a.low >= 0 && b.low >= 0) ? kNotNegative : kAnyNumber;
      case Primitive::Div: case Primitive::FloorDiv: case Primitive::Matmul: return a.low >= 0 && b.low >= 0 ? kNotNegative : kAnyNumber;
      case Primitive::Pow: return a.low >= 0 || (b.is_point() && std::fmod(b.low, 2) == 0) ? kNotNegative : kAnyNumber;
      case Primitive::Maximum: return {std::max(a.low, b.low), std::max(a.high, b.high)};
      case Primitive::Minimum: return {std::min(a.low, b.low), std::min(a.high, b.high)};
      case Primitive::Where: return hull(b, bounds_[node.args[2]]);
      case Primitive::Sum: case Primitive::Prod: return a.low >= 0 ? kNotNegative : kAnyNumber;
      case Primitive::Amax: case Primitive::Amin: return a;
      default: return kAnyNumber;
    }
    // clang-format on
  }

  void limit(NodeId id, Real limits, bool index = false) {
    if (!(limits.low <= limits.high) || covers(limits, bounds_[id])) return;
    SampleNeed& need = needs_[id];
    const Real both{std::max(need.limits.low, limits.low), std::min(need.limits.high, limits.high)};
    // Limits clash where a `where` picks between uses, as in wrapping a negative index.
    need.limits = both.low <= both.high ? both : limits.high > need.limits.high ? limits : need.limits;
    need.index |= index;
  }

  // What the node itself asks of its operands.
  void demand(const Node& node) {
    const NodeId a = node.args[0], b = node.args.back();
    if (const auto operand = pole_operand(node)) needs_[*operand].pole = true;
    if (is_scatter(node.op)) return limit(node.args[1], {0, size_of(a, node.dims[0]) - 1}, true);
    // clang-format off
    switch (node.op) {
      case Primitive::Sqrt: case Primitive::Rsqrt: case Primitive::Log: return limit(a, kNotNegative);
      case Primitive::Log1p: return limit(a, {-1, kInfinity});
      case Primitive::Gather: return limit(b, {0, size_of(a, node.dims[0]) - 1}, true);
      case Primitive::Prod: case Primitive::Cumprod: needs_[a].factors = std::max(needs_[a].factors, 1.0) * terms_of(node); return;
      case Primitive::Sum: case Primitive::Cumsum: needs_[a].addends = std::max(needs_[a].addends, terms_of(node)); return;
      case Primitive::Amax: needs_[a].truth = std::min(0.5, 0.7 / terms_of(node)); return;
      case Primitive::Amin: needs_[a].truth = 1 - std::min(0.5, 0.7 / terms_of(node)); return;
      case Primitive::FloorDiv: case Primitive::Remainder: case Primitive::Fmod: needs_[b].divisor |= is_integer(node.dtype); return;
      case Primitive::Convert:
        if (is_unsigned(node.dtype) && is_float(graph_.nodes[a].dtype)) limit(a, type_limits(node.dtype));
        return;
      case Primitive::Pow:
        if (is_integer(node.dtype)) return limit(b, {0, 5});
        if (!bounds_[b].is_point() || std::floor(bounds_[b].low) != bounds_[b].low) limit(a, kNotNegative);
        return;
      case Primitive::Matmul:
        needs_[b].products = products_;
        needs_[b].is_weight = true;
        needs_[b].scale = 1 / std::sqrt(std::max(size_of(a, static_cast<int>(node.shape.size()) - 1), 1.0));
        return;
      default: return;
    }
    // clang-format on
  }

  // Turns what is asked of the node into what is asked of its operands.
  void pass_down(const Node& node, const SampleNeed& need) {
    const auto same = [&](NodeId id) {
      SampleNeed& operand = needs_[id];
      limit(id, need.limits, need.index);
      operand.factors = std::max(operand.factors, need.factors);
      operand.scale = std::min(operand.scale, need.scale);
      operand.products = std::max(operand.products, need.products);
      if (need.truth != 0.5) operand.truth = need.truth;
    };
    const std::size_t first_value = node.op == Primitive::Where ? 1 : 0;
    const std::size_t end_value = node.op == Primitive::Gather ? 1 : node.args.size();
    for (std::size_t i = first_value; i < end_value; ++i) {
      SampleNeed& operand = needs_[node.args[i]];
      operand.divisor |= need.divisor;
      operand.is_weight |=
          need.is_weight && (passes_values_on(node.op) || (is_plain_arithmetic(node.op) && i == 0));
      operand.pole |=
          need.pole && !is_reduction(node.op) && node.op != Primitive::Matmul && node.op != Primitive::Exp;
      if (is_plain_arithmetic(node.op) || passes_values_on(node.op) || node.op == Primitive::Cat) {
        operand.addends = std::max(operand.addends, need.addends);
      }
      if (passes_values_on(node.op) || node.op == Primitive::Cat || node.op == Primitive::Where)
        same(node.args[i]);
    }
    if (!covers(need.limits, kAnyNumber)) invert(node, need.limits, need.index);
  }

  void invert(const Node& node, Real goal, bool index) {
    const NodeId a = node.args[0], b = node.args.back();
    const auto ask = [&](NodeId id, Real limits) { limit(id, limits, index); };
    const auto divided = [&](double by) { return multiply(goal, Real{1 / by, 1 / by}); };
    const auto is_factor = [&](NodeId id) { return bounds_[id].is_point() && bounds_[id].low != 0; };
    const Real x = bounds_[a], y = bounds_[b];
    // clang-format off
    switch (node.op) {
      case Primitive::Floor: case Primitive::Ceil: case Primitive::Round: case Primitive::Trunc: case Primitive::Amax: case Primitive::Amin:
        return ask(a, goal);
      case Primitive::Neg: return ask(a, {-goal.high, -goal.low});
      case Primitive::Abs: return ask(a, {-goal.high, goal.high});
      case Primitive::Sum: return ask(a, divided(terms_of(node)));
      case Primitive::Maximum: case Primitive::Minimum:
        // A clamp meets one side of the goal by itself, and should see data on both.
        if (node.op == Primitive::Maximum && std::max(x.low, y.low) >= goal.low) goal.low = -kInfinity;
        if (node.op == Primitive::Minimum && std::min(x.high, y.high) <= goal.high) goal.high = kInfinity;
        ask(a, goal);
        return ask(b, goal);
      case Primitive::Add:
        if (y.is_finite()) return ask(a, {goal.low - y.low, goal.high - y.high});
        if (x.is_finite()) return ask(b, {goal.low - x.low, goal.high - x.high});
        ask(a, divided(2));
        return ask(b, divided(2));
      case Primitive::Sub:
        if (y.is_finite()) return ask(a, {goal.low + y.high, goal.high + y.low});
        if (x.is_finite()) ask(b, {x.high - goal.high, x.low - goal.low});
        return;
      case Primitive::Mul:
        if (is_factor(b)) return ask(a, divided(y.low));
        if (is_factor(a)) return ask(b, divided(x.low));
        if (a == b) return ask(a, {-std::sqrt(goal.high), std::sqrt(goal.high)});
        if (goal.low < -1) return;
        ask(a, {0, std::sqrt(goal.high)});
        return ask(b, {0, std::sqrt(goal.high)});
      case Primitive::Div: case Primitive::FloorDiv:
        if (is_factor(b)) return ask(a, multiply(goal, y));
        if (goal.low < -1) return;
        ask(a, {0, goal.high});
        return ask(b, kNotNegative);
      case Primitive::Fmod: if (goal.low >= 0) ask(a, kNotNegative); return;
      default: return;
    }
    // clang-format on
  }

  const Graph& graph_;
  const SymbolValues& sizes_;
  std::vector<Real> bounds_;
  std::vector<SampleNeed> needs_;
  int products_ = 0;
};

}  // namespace

std::vector<SampleNeed> sample_needs(const Graph& graph, const SymbolValues& sizes) {
  return NeedAnalysis(graph, sizes).run();
}

}  // namespace autotune::codegen::reference
