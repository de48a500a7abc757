#include "codegen/reference/samples.h"

#include "codegen/reference/element_types.h"
#include "codegen/reference/evaluator.h"
#include "codegen/reference/sample_needs.h"
#include "codegen/reference/scramble.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

using reference::Real;
using reference::SampleNeed;
using reference::scramble;
using reference::Whole;

double unit_uniform(std::uint64_t bits) {
  return static_cast<double>(static_cast<std::int64_t>(bits >> 11)) * 0x1p-53;
}

// Bell-shaped with variance 1, and never past kBellReach.
constexpr double kBellReach = 3;
double bell(std::uint64_t bits) {
  return 2 * (unit_uniform(bits) + unit_uniform(bits << 21) + unit_uniform(bits << 42)) - 3;
}

double draw_real(const SampleNeed& need, bool even, std::uint64_t bits) {
  const auto [low, high] = need.limits;
  if (even) {
    const double share = unit_uniform(bits);
    return std::clamp(low * (1 - share) + high * share, low, high);
  }
  if (need.factors > 1) {
    // Magnitudes so near 1 that no order of multiplication leaves the range of f16.
    const double magnitude = std::exp2(bell(bits) * std::min(0.5, 12 / need.factors));
    return low > -1 || bits & 1 ? magnitude : -magnitude;
  }
  const double value = bell(bits) * need.scale;
  if (value > low && value < high) return value;
  constexpr double kMargin = 0.01;  // off the edge, where there is often a pole
  return low > -kBellReach ? low + kMargin + std::fabs(value) : high - kMargin - std::fabs(value);
}

// The integers of the dtype within the limits, or the nearest one.
Whole whole_limits(DType dtype, Real limits) {
  const Whole range = dtype == DType::U64 ? Whole{0, INT64_MAX} : reference::whole_range(dtype);
  const auto fit = [&](double x) {
    if (x >= static_cast<double>(range.high)) return range.high;
    return x <= static_cast<double>(range.low) ? range.low : static_cast<std::int64_t>(x);
  };
  const std::int64_t low = fit(std::ceil(limits.low));
  return {low, std::max(low, fit(std::floor(limits.high)))};
}

// The part of the limits within `reach` of their least magnitude.
Whole near_zero(Whole limits, std::int64_t reach) {
  const reference::Int128 centre = std::clamp<std::int64_t>(0, limits.low, limits.high);
  return {static_cast<std::int64_t>(std::max<reference::Int128>(limits.low, centre - reach)),
          static_cast<std::int64_t>(std::min<reference::Int128>(limits.high, centre + reach))};
}

std::int64_t draw_within(Whole span, std::uint64_t bits) {
  const auto choices = static_cast<unsigned __int128>(reference::Int128{span.high} - span.low + 1);
  return static_cast<std::int64_t>(span.low + static_cast<std::uint64_t>(choices * bits >> 64));
}

std::int64_t draw_whole(const SampleNeed& need, Whole limits, bool even, std::uint64_t bits) {
  if (need.is_weight && !even && limits.high - 255 == limits.low) {
    // Quantised weights lie round the middle of a byte, and a product's speed depends on that.
    return limits.low + 128 + std::llround(16 * bell(bits));
  }
  // Half of the values are small, so that ties, zeros and equal operands occur.
  std::int64_t value = draw_within(even ? limits : near_zero(limits, bits & 1 ? 8 : 1000), bits);
  // A wrapping product of odd numbers is never 0.
  const bool unwanted = need.factors > 1 ? value % 2 == 0 : need.divisor && value == 0;
  if (unwanted && !limits.is_point()) value += value < limits.high ? 1 : -1;
  return value;
}

template <typename T>
T draw(const SampleNeed& need, Whole wholes, bool even, std::uint64_t bits) {
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(draw_whole(need, wholes, even, bits));
  } else {
    // Rounding to the dtype can leave the limits.
    constexpr int kAttempts = 16;
    for (int attempt = 0;; ++attempt, bits = scramble(bits)) {
      const auto value = static_cast<T>(draw_real(need, even, bits));
      const auto stored = static_cast<double>(value);
      if ((stored >= need.limits.low && stored <= need.limits.high) || attempt == kAttempts) return value;
    }
  }
}

// The rounding of a sum this long can hide an ordinary term.
constexpr double kLongSum = 8192;

// Turns an input's usual elements into those of another kind.
class Variation {
 public:
  Variation(SampleKind kind, const SampleNeed& need, const Tensor& tensor)
      : kind_(need.index || need.factors > 1 || tensor.dtype == DType::Bool ? SampleKind::Usual : kind),
        need_(need),
        outlier_share_(std::clamp(2 / static_cast<double>(tensor.count() + 1), 1.0 / 256, 0.25)) {
    // Squares stay within the dtype. The weights of a chain of products share the change between them.
    const int doublings = kind != SampleKind::Small ? 6 : tensor.dtype == DType::F16 ? -6 : -10;
    factor_ = std::ldexp(1.0, doublings / std::max(need.products, 1));
  }

  template <typename T>
  T operator()(T usual, Whole wholes, std::uint64_t bits) const {
    if (kind_ == SampleKind::Usual) return usual;
    bits = scramble(bits);
    if (kind_ == SampleKind::Outliers && unit_uniform(bits) >= outlier_share_) return usual;
    const bool needs_nonzero = need_.divisor || need_.pole;
    if (kind_ == SampleKind::Sparse) {
      const bool may_vanish = !needs_nonzero && need_.products == 0 && need_.limits.has_zero();
      return may_vanish && bits % 8 != 0 ? static_cast<T>(0.0) : usual;
    }
    T value;
    if constexpr (std::is_integral_v<T>) {
      const std::int64_t reach = kind_ == SampleKind::Small ? 2 : std::int64_t{1} << (8 + bits % 32);
      value = static_cast<T>(draw_within(near_zero(wholes, reach), scramble(bits)));
    } else {
      // Equal powers of two add up exactly in any order, so the reference misses no term of a long sum.
      const bool level = kind_ == SampleKind::Small && need_.addends >= kLongSum;
      const auto real = static_cast<double>(usual);
      value = static_cast<T>((level ? std::copysign(1.0, real) : real) * factor_);
    }
    const auto stored = static_cast<double>(value);
    const bool fits = std::isfinite(stored) && stored >= need_.limits.low && stored <= need_.limits.high;
    return fits && !(needs_nonzero && stored == 0) ? value : usual;
  }

 private:
  SampleKind kind_;
  SampleNeed need_;
  double outlier_share_;
  double factor_;
};

// The two terms that a faulty loop skips first are made large.
void enlarge_ends(Tensor& tensor, const reference::IndexMap& address, const SampleNeed& need) {
  constexpr double kLargest = 200;  // its square is still an f16
  const double large = std::min(std::sqrt(need.addends) / 16, kLargest);
  if (!is_float(tensor.dtype) || tensor.count() < kLongSum || need.addends < kLongSum || need.factors > 1)
    return;
  if (large > need.limits.high) return;
  const std::int64_t last = address(tensor.count() - 1);
  reference::with_element_type(tensor.dtype, [&]<typename T>(T) {
    address.for_each_run(
        [&](std::int64_t position, std::int64_t offset, std::int64_t count, std::int64_t stride) {
          if (offset != 0 && offset + (count - 1) * stride != last) return;
          for (std::int64_t i = 0; i < count; ++i, offset += stride) {
            if (offset == 0 || offset == last)
              reference::write_element(tensor.bytes.data(), position + i, static_cast<T>(large));
          }
        });
  });
}

Tensor sample_tensor(const TensorSpec& spec, const SymbolValues& sizes,
                     const std::optional<SampleRange>& range, SampleNeed need, std::uint64_t seed,
                     SampleKind kind) {
  if (range) need.limits = {range->low, range->high};
  const double width = need.limits.high - need.limits.low;
  const bool even = need.limits.is_finite() && (range || need.index || width < 2 * kBellReach);
  const Whole wholes = whole_limits(spec.dtype, need.limits);
  const bool biased_bool = spec.dtype == DType::Bool && !even && !need.divisor;

  Tensor tensor = reference::make_tensor(spec.dtype, evaluate(spec.shape, sizes));
  void* data = tensor.bytes.data();
  const reference::IndexMap address(tensor.shape, evaluate(spec.strides, sizes));
  const Variation vary(kind, need, tensor);
  reference::with_element_type(spec.dtype, [&]<typename T>(T) {
    address.for_each_run(
        [&](std::int64_t position, std::int64_t offset, std::int64_t count, std::int64_t stride) {
          for (std::int64_t i = 0; i < count; ++i) {
            // A hash of the address, so that elements which share one are equal.
            const std::uint64_t bits = scramble(seed + offset + i * stride);
            const T value = biased_bool ? static_cast<T>(unit_uniform(bits) < need.truth)
                                        : draw<T>(need, wholes, even, bits);
            reference::write_element(data, position + i, vary(value, wholes, bits));
          }
        });
  });
  if (kind == SampleKind::Usual && !even && need.limits.low <= 0) enlarge_ends(tensor, address, need);
  return tensor;
}

// An index or a divisor, and what it must be.
struct Guard {
  NodeId operand;
  std::optional<std::int64_t> size;  // that an index picks from
};

std::vector<Guard> find_guards(const Graph& graph, const SymbolValues& sizes) {
  std::vector<Guard> guards;
  for (const Node& node : graph.nodes) {
    if (node.op == Primitive::Gather || is_scatter(node.op)) {
      guards.push_back({node.args[1], graph.nodes[node.args[0]].shape[node.dims[0]].evaluate(sizes)});
    } else if (is_integer(node.dtype) && (node.op == Primitive::FloorDiv || node.op == Primitive::Remainder ||
                                          node.op == Primitive::Fmod)) {
      guards.push_back({node.args[1], std::nullopt});
    }
  }
  return guards;
}

// The operands of the guards that these inputs break.
std::vector<NodeId> broken_guards(const Graph& graph, const SymbolValues& sizes,
                                  std::span<const Tensor> inputs, const std::vector<Guard>& guards) {
  std::vector<NodeId> operands, broken;
  operands.reserve(guards.size());
  for (const Guard& guard : guards) operands.push_back(guard.operand);
  std::vector<bool> failed(guards.size());
  try {
    reference::Evaluator(graph, sizes, inputs, reference::Mode::Exact)
        .evaluate(operands, [&](std::size_t i, std::int64_t, std::span<const reference::Cell> cells) {
          for (const reference::Cell& cell : cells) {
            const Whole x = cell.whole;
            if (!x.is_point()) continue;
            const std::int64_t bits = reference::flip_if_u64(graph.nodes[operands[i]].dtype, x.low);
            if (guards[i].size ? bits < 0 || bits >= *guards[i].size : bits == 0) failed[i] = true;
          }
        });
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::WorkFailed) throw;
    return operands;
  }
  for (std::size_t i = 0; i < guards.size(); ++i) {
    if (failed[i]) broken.push_back(operands[i]);
  }
  return broken;
}

// The inputs that these nodes depend on, and whose samples are ours to choose.
std::vector<int> free_inputs_of(const Graph& graph, const std::vector<NodeId>& nodes) {
  std::vector<bool> reached(graph.nodes.size());
  for (NodeId id : nodes) reached[id] = true;
  std::vector<int> inputs;
  for (std::size_t id = reached.size(); id-- > 0;) {
    if (!reached[id]) continue;
    const Node& node = graph.nodes[id];
    for (NodeId arg : node.args) reached[arg] = true;
    if (node.op == Primitive::Input && !graph.input_data[node.input].range &&
        !graph.input_data[node.input].value) {
      inputs.push_back(node.input);
    }
  }
  return inputs;
}

// For each input, whether its magnitude can reach an index or a divisor. A comparison or an argmax hides it.
std::vector<bool> steers_guards(const Graph& graph, const std::vector<Guard>& guards) {
  std::vector<bool> reached(graph.nodes.size()), inputs(graph.input_data.size());
  for (const Guard& guard : guards) reached[guard.operand] = true;
  for (std::size_t id = reached.size(); id-- > 0;) {
    const Node& node = graph.nodes[id];
    if (!reached[id] || node.dtype == DType::Bool || node.op == Primitive::Argmax ||
        node.op == Primitive::Argmin)
      continue;
    for (NodeId arg : node.args) reached[arg] = true;
    if (node.op == Primitive::Input) inputs[node.input] = true;
  }
  return inputs;
}

}  // namespace

std::vector<Tensor> sample_inputs(const Graph& graph, const SymbolValues& sizes, std::uint64_t seed,
                                  SampleKind kind) {
  std::vector<SampleNeed> needs = reference::sample_needs(graph, sizes);
  const std::vector<Guard> guards = find_guards(graph, sizes);
  const std::vector<bool> stays_usual = steers_guards(graph, guards);
  const std::uint64_t stream = scramble(seed) + (static_cast<std::uint64_t>(kind) << 32);
  const auto sample = [&](std::size_t i) {
    const InputData& data = graph.input_data[i];
    if (data.value) return *data.value;
    return sample_tensor(graph.signature.inputs[i], sizes, data.range, needs[i], scramble(stream + i),
                         stays_usual[i] ? SampleKind::Usual : kind);
  };
  std::vector<Tensor> inputs;
  inputs.reserve(needs.size());
  for (std::size_t i = 0; i < needs.size(); ++i) inputs.push_back(sample(i));

  // Where arithmetic hid an index or a divisor from the analysis, ever plainer data is tried.
  constexpr Real kFallbacks[] = {{0, 63}, {0, 15},  {1, 15}, {0, 3}, {1, 3}, {0, 1},
                                 {2, 9},  {-9, -1}, {1, 1},  {0, 0}, {2, 2}};
  for (const Real& limits : kFallbacks) {
    if (guards.empty()) break;
    const std::vector<int> culprits = free_inputs_of(graph, broken_guards(graph, sizes, inputs, guards));
    if (culprits.empty()) break;
    // The ranges that start at 2 are stacked, input above input, so that a difference of two is not 0.
    double shift = 0;
    for (int i : culprits) {
      needs[i] = {.limits = {limits.low + shift, limits.high + shift}, .index = true};
      if (limits.low == 2) shift += limits.high;
      inputs[i] = sample(i);
    }
  }
  return inputs;
}

}  // namespace autotune::codegen
