#include "driver/onnx/foreign_shapes.h"

#include <algorithm>
#include <cmath>

#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

using Types = std::vector<ValueType>;

Axes integers_or(Call& c, std::string_view attribute, std::size_t count, std::int64_t fallback) {
  const Axes values = c.has(attribute) ? c.at(attribute).integers : Axes(count, fallback);
  if (values.size() != count) bad_input("the attribute '{}' must hold {} integers", attribute, count);
  return values;
}

// A convolution's or a pool's, along each spatial axis.
struct Window {
  Window(Call& c, const Shape& kernel)
      : strides(integers_or(c, "strides", kernel.size(), 1)),
        keeps_size(c.text("auto_pad", "").starts_with("SAME")) {
    if (std::ranges::any_of(strides, [](std::int64_t stride) { return stride < 1; }))
      bad_input("the strides must be positive");
    const Axes pads = integers_or(c, "pads", 2 * kernel.size(), 0);
    const Axes dilations = integers_or(c, "dilations", kernel.size(), 1);
    for (std::size_t i = 0; i < kernel.size(); ++i) {
      spans.push_back((kernel[i] - 1) * dilations[i] + 1);
      before.emplace_back(pads[i]);
      after.emplace_back(pads[kernel.size() + i]);
    }
  }

  Axes strides;
  bool keeps_size;
  Shape spans, before, after;
};

Shape windowed(Call& c, const Size& channels, const Shape& kernel) {
  require_rank(c[0], static_cast<int>(kernel.size()) + 2, static_cast<int>(kernel.size()) + 2);
  const Window window(c, kernel);
  Shape shape{c[0].shape()[0], channels};
  for (std::size_t i = 0; i < kernel.size(); ++i) {
    const Size &size = c[0].shape()[i + 2], stride = window.strides[i];
    const Size room = size + window.before[i] + window.after[i] - window.spans[i];
    // A last window that would start in the padding is dropped.
    const Size last_start = c.flag("ceil_mode") ? min(room + stride - 1, size + window.before[i] - 1) : room;
    shape.push_back(max(floor_div(window.keeps_size ? size - 1 : last_start, stride) + 1, 1));
  }
  return shape;
}

Shape convolved(Call& c, const Value& weight) {
  require_rank(weight, 3, kAnyNumber);
  return windowed(c, weight.shape()[0], sizes_of(weight, 2, weight.rank()));
}

Types pool_types(Call& c) {
  require_rank(c[0], 3, kAnyNumber);
  const Axes& kernel = c.at("kernel_shape").integers;
  const Shape shape = windowed(c, c[0].shape()[1], {kernel.begin(), kernel.end()});
  return {{c[0].dtype(), shape}, {DType::I64, shape}};
}

Types conv_transpose_types(Call& c) {
  require_rank(c[1], 3, kAnyNumber);
  require_rank(c[0], c[1].rank(), c[1].rank());
  const std::size_t axes = c[1].rank() - 2;
  const Window window(c, sizes_of(c[1], 2, c[1].rank()));
  const Axes extra = integers_or(c, "output_padding", axes, 0),
             given = integers_or(c, "output_shape", axes, 0);
  Shape shape{c[0].shape()[0], c[1].shape()[1] * c.integer("group", 1)};
  for (std::size_t i = 0; i < axes; ++i) {
    const Size& size = c[0].shape()[i + 2];
    const Size spread =
        (size - 1) * window.strides[i] + extra[i] + window.spans[i] - window.before[i] - window.after[i];
    shape.push_back(given[i] > 0 ? given[i] : window.keeps_size ? size * window.strides[i] : max(spread, 1));
  }
  return {{c[0].dtype(), shape}};
}

Types resize_types(Call& c) {
  constexpr double kGrain = 1 << 20;  // a scale is taken to this many parts
  if (c.text("keep_aspect_ratio_policy", "stretch") != "stretch") return {};
  const Axes axes = c.has("axes") ? c.at("axes").integers : axis_range(0, c[0].rank());
  const Shape sizes = c.has_input(3) ? c.known_sizes(3) : Shape();
  const std::vector<double> scales = !sizes.empty()    ? std::vector<double>()
                                     : c.has("scales") ? c.at("scales").reals
                                                       : c.known_reals(c.input_count() > 2 ? 2 : 1);
  if (std::max(sizes.size(), scales.size()) != axes.size()) return {};
  Shape shape = c[0].shape();
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Size& size = shape[resolve_axis(c[0], axes[i])];
    if (sizes.empty() && !(scales[i] > 0 && scales[i] < kGrain)) return {};
    size =
        sizes.empty() ? floor_div(size * std::llround(scales[i] * kGrain), std::llround(kGrain)) : sizes[i];
  }
  return {{c[0].dtype(), shape}};
}

Types top_k_types(Call& c) {
  Shape shape = c[0].shape();
  shape[resolve_axis(c[0], c.integer("axis", -1))] = c.has("k") ? c.integer("k") : c.known_number(1).integer;
  return {{c[0].dtype(), shape}, {DType::I64, shape}};
}

Types recurrent_types(Call& c) {
  require_rank(c[0], 3, 3);
  require_rank(c[2], 3, 3);
  const Shape& x = c[0].shape();
  const Size &directions = c[2].shape()[0], &hidden = c[2].shape()[2];
  const bool batch_first = c.flag("layout");
  const ValueType state{c[0].dtype(),
                        batch_first ? Shape{x[0], directions, hidden} : Shape{directions, x[1], hidden}};
  const Shape steps =
      batch_first ? Shape{x[0], x[1], directions, hidden} : Shape{x[0], directions, x[1], hidden};
  return {{c[0].dtype(), steps}, state, state};
}

Types like_first_input(Call& c) { return {{c[0].dtype(), c[0].shape()}}; }
Types like_all_inputs(Call& c) { return {{c[0].dtype(), c.b.common_shape(c.inputs())}}; }

struct ShapeRule {
  std::string_view op;
  Types (*types)(Call&);
};

constexpr ShapeRule kRules[] = {
    {"Conv", [](Call& c) -> Types { return {{c[0].dtype(), convolved(c, c[1])}}; }},
    {"ConvInteger", [](Call& c) -> Types { return {{DType::I32, convolved(c, c[1])}}; }},
    {"QLinearConv", [](Call& c) -> Types { return {{c[7].dtype(), convolved(c, c[3])}}; }},
    {"ConvTranspose", conv_transpose_types},
    {"MaxPool", pool_types},
    {"AveragePool", pool_types},
    {"LpPool", pool_types},
    {"Resize", resize_types},
    {"Upsample", resize_types},
    {"TopK", top_k_types},
    {"LSTM", recurrent_types},
    {"GRU", recurrent_types},
    {"RNN", recurrent_types},
    {"Acos", like_first_input},
    {"Asin", like_first_input},
    {"Atan", like_first_input},
    {"BitwiseNot", like_first_input},
    {"CumSum", like_first_input},
    {"Dropout", like_first_input},
    {"ReverseSequence", like_first_input},
    {"Scatter", like_first_input},
    {"ScatterElements", like_first_input},
    {"ScatterND", like_first_input},
    {"BitShift", like_all_inputs},
    {"BitwiseAnd", like_all_inputs},
    {"BitwiseOr", like_all_inputs},
    {"BitwiseXor", like_all_inputs},
};

}  // namespace

std::vector<ValueType> foreign_output_types(Translator& translator, const Node& node) {
  const auto* rule = std::ranges::find(kRules, full_op_name(node), &ShapeRule::op);
  if (rule == std::end(kRules)) return {};
  Call call(translator, node);
  return rule->types(call);
}

}  // namespace autotune::driver::onnx
