#include "codegen/reference/interpreter.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "codegen/reference/compare.h"
#include "codegen/reference/evaluator.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

void check_reference_inputs(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs) {
  const std::vector<TensorSpec>& specs = graph.signature.inputs;
  if (inputs.size() != specs.size()) bad_input("the op takes {} inputs, not {}", specs.size(), inputs.size());
  for (std::size_t i = 0; i < specs.size(); ++i) {
    const reference::Extents shape = evaluate(specs[i].shape, sizes);
    if (inputs[i].dtype != specs[i].dtype || inputs[i].count() != reference::product_of(shape)) {
      bad_input("input '{}' must be {} {}", specs[i].name, dtype_name(specs[i].dtype),
                shape_text(Shape(shape.begin(), shape.end())));
    }
  }
}

// Gives each of the `outputs` its result, in the tensors that ends(output) names.
template <typename Ends>
void evaluate_outputs(reference::Evaluator& evaluator, const Graph& graph,
                      const std::vector<std::size_t>& outputs, Ends ends) {
  std::vector<NodeId> roots;
  roots.reserve(outputs.size());
  for (const std::size_t output : outputs) roots.push_back(graph.results[output]);
  evaluator.evaluate(roots, [&](std::size_t i, std::int64_t first, std::span<const reference::Cell> cells) {
    const auto [low, high] = ends(outputs[i]);
    store_cells(cells, first, low, high);
  });
}

std::vector<std::size_t> all_outputs(const Graph& graph) {
  std::vector<std::size_t> outputs(graph.results.size());
  std::iota(outputs.begin(), outputs.end(), 0);
  return outputs;
}

Tensor blank_output(const TensorSpec& spec, const SymbolValues& sizes) {
  return reference::make_tensor(spec.dtype, evaluate(spec.shape, sizes));
}

// The relative width up to which noise is not worth its cost: that of the output's own rounding, or of a few
// of the graph's deepest product, or 0.4% in f32.
double tight_enough(const Graph& graph, const SymbolValues& sizes, DType dtype) {
  double roundings = 0x1p16;
  for (const Node& node : graph.nodes) {
    if (node.op != Primitive::Matmul) continue;
    const std::int64_t depth = graph.nodes[node.args[0]].shape.back().evaluate(sizes);
    roundings = std::max(roundings, 8 * static_cast<double>(depth));
  }
  const double stored = dtype == DType::BF16 ? 0x1p-7 : dtype == DType::F16 ? 0x1p-10 : 0;
  return stored + roundings * reference::Precision(dtype, /*exact=*/false).unit();
}

std::uint64_t seed_of(std::span<const Tensor> inputs) {
  constexpr std::size_t kBytesOfEach = 256;
  std::string bytes;
  for (const Tensor& input : inputs) bytes += input.as_text().substr(0, kBytesOfEach);
  return std::hash<std::string>()(bytes);
}

// Returns whether any element is left out.
bool choose_sample(reference::Evaluator& evaluator, const Graph& graph, std::span<const Tensor> inputs,
                   Sampling sampling) {
  constexpr std::int64_t kSampledElements = 1 << 16, kLeastShare = 4;
  if (sampling == Sampling::None) return false;
  if (evaluator.sample_attention(seed_of(inputs))) return true;
  std::int64_t share = 0;
  for (const Tensor& input : inputs) share = std::max(share, input.count() / kSampledElements);
  // A product is computed whole, and an integer has no value that marks it as left out.
  if (sampling != Sampling::LargeOps || share < kLeastShare ||
      std::ranges::count(graph.nodes, Primitive::Matmul, &Node::op) > 0 ||
      !std::ranges::all_of(graph.signature.outputs, is_float, &TensorSpec::dtype))
    return false;
  evaluator.sample_roots(share, seed_of(inputs));
  return true;
}

}  // namespace

Expected computed_part(const Expected& sampled) {
  const DType dtype = sampled.low.dtype;
  Expected part{{dtype}, {dtype}};
  for (std::int64_t i = 0; i < sampled.low.count(); ++i) {
    const double high = element_value(dtype, sampled.high.bytes.data(), i);
    if (high == HUGE_VAL && std::isnan(element_value(dtype, sampled.low.bytes.data(), i))) continue;
    for (const auto end : {&Expected::low, &Expected::high}) {
      const auto first = (sampled.*end).bytes.begin() + i * byte_size(dtype);
      (part.*end).bytes.insert((part.*end).bytes.end(), first, first + byte_size(dtype));
    }
  }
  part.low.shape = part.high.shape = {std::ssize(part.low.bytes) / byte_size(dtype)};
  return part;
}

std::vector<Tensor> compute_in_f64(const Graph& graph, const SymbolValues& sizes,
                                   std::span<const Tensor> inputs) {
  check_reference_inputs(graph, sizes, inputs);
  std::vector<Tensor> values;
  values.reserve(graph.results.size());
  for (const TensorSpec& spec : graph.signature.outputs) values.push_back(blank_output(spec, sizes));
  reference::Evaluator exact(graph, sizes, inputs, reference::Mode::Exact);
  evaluate_outputs(exact, graph, all_outputs(graph),
                   [&](std::size_t i) { return std::tie(values[i], values[i]); });
  return values;
}

std::vector<Expected> interpret(const Graph& graph, const SymbolValues& sizes, std::span<const Tensor> inputs,
                                const InterpreterOptions& options) {
  constexpr double kWideShare = 0.05;
  check_reference_inputs(graph, sizes, inputs);
  std::vector<Expected> outputs;
  outputs.reserve(graph.results.size());
  for (const TensorSpec& spec : graph.signature.outputs)
    outputs.push_back({blank_output(spec, sizes), blank_output(spec, sizes)});
  const auto bounds = [&](std::size_t i) { return std::tie(outputs[i].low, outputs[i].high); };
  std::vector<std::size_t> wide = all_outputs(graph);
  std::vector<NodeId> fresh_starts;
  bool is_sampled = false;
  {
    reference::Evaluator intervals(graph, sizes, inputs, reference::Mode::Intervals);
    is_sampled = choose_sample(intervals, graph, inputs, options.sampling);
    evaluate_outputs(intervals, graph, wide, bounds);
    fresh_starts = intervals.dominant_roundings();
  }

  std::vector<Expected> parts;
  for (std::size_t i = 0; is_sampled && i < outputs.size(); ++i) {
    outputs[i].is_sampled = true;
    // An output that mixes rows may have no element left that the sample decides.
    if (!is_float(outputs[i].low.dtype) || parts.emplace_back(computed_part(outputs[i])).low.count() == 0)
      return interpret(graph, sizes, inputs, {options.keep_values, options.narrowing});
  }

  std::erase_if(wide, [&](std::size_t i) {
    return options.narrowing == Narrowing::Never ||
           (options.narrowing == Narrowing::WhereWide &&
            share_wider_than(accepted(is_sampled ? parts[i] : outputs[i]),
                             tight_enough(graph, sizes, outputs[i].low.dtype)) < kWideShare);
  });
  if (!wide.empty()) {
    reference::Evaluator noise(graph, sizes, inputs, reference::Mode::Noise, fresh_starts);
    choose_sample(noise, graph, inputs, options.sampling);
    evaluate_outputs(noise, graph, wide, bounds);
  }

  if (options.keep_values) {
    std::vector<Tensor> values = compute_in_f64(graph, sizes, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].value = std::move(values[i]);
  }
  return outputs;
}

}  // namespace autotune::codegen
