// Convolutions, pools and resizing in a JSON graph.

#include <cmath>

#include <nlohmann/json.hpp>

#include "codegen/graph/json_call.h"
#include "codegen/graph/sampling.h"
#include "codegen/graph/windows.h"

namespace autotune::codegen {
namespace {

// One number stands for all `count` dimensions.
template <typename List>
List for_each_dimension(List values, std::string_view key, std::size_t count) {
  if (values.size() == 1) return List(count, values[0]);
  if (values.size() != count) bad_input("'{}' takes one number or {}, not {}", key, count, values.size());
  return values;
}

Shape json_sizes(const JsonCall& c, std::string_view key) {
  return c.keys.at(key).is_array() ? c.keys.sizes(key) : Shape{c.keys.size(key)};
}

std::vector<std::int64_t> json_steps(const JsonCall& c, std::string_view key, std::size_t count) {
  return for_each_dimension(c.keys.has(key) ? c.keys.integers(key) : std::vector<std::int64_t>{1}, key,
                            count);
}

Slidings json_slidings(const JsonCall& c, const Value& x, const Shape& kernel,
                       bool strides_by_kernel = false) {
  const std::size_t count = kernel.size();
  const auto strides =
      json_steps(c, strides_by_kernel && !c.keys.has("stride") ? "kernel_size" : "stride", count);
  const auto dilations = json_steps(c, "dilation", count);
  Slidings slidings;
  for (std::size_t i = 0; i < count; ++i) slidings.push_back({kernel[i], strides[i], dilations[i]});
  check_slidings(x, slidings);
  if (!c.keys.has("padding")) return slidings;
  if (c.keys.at("padding").is_string()) {
    for (std::size_t i = 0; i < count && c.choice("padding", {"same", "valid"}) == "same"; ++i)
      slidings[i].pad_to_keep(x.shape()[i + 2], true);
    return slidings;
  }
  Shape amounts = json_sizes(c, "padding");
  const std::size_t each = amounts.size() == 2 * count ? 2 : 1;
  if (each == 1) amounts = for_each_dimension(amounts, "padding", count);
  if (std::ranges::any_of(amounts, [](const Size& amount) { return amount.lower() < 0; }))
    bad_input("the padding {} must not be negative", shape_text(amounts));
  for (std::size_t i = 0; i < count; ++i) {
    slidings[i].before = amounts[each * i];
    slidings[i].after = amounts[each * i + each - 1];
  }
  return slidings;
}

Shape kernel_of(const Shape& weight, const Value& x) {
  if (weight.size() != x.rank()) bad_input("the weight must have rank {}, not {}", x.rank(), weight.size());
  return {weight.begin() + 2, weight.end()};
}

Value json_convolution(const JsonCall& c, const Value& x) {
  const Slidings slidings = json_slidings(c, x, kernel_of(c[1].shape(), x));
  return convolution(c.builder, x, c[1], c.optional(2), slidings, c.keys.integer("groups", 1));
}

Value json_transposed_convolution(const JsonCall& c, const Value& x) {
  if (c.keys.has("padding") && c.keys.at("padding").is_string()) bad_input("'padding' takes numbers here");
  Slidings slidings = json_slidings(c, x, kernel_of(c[1].shape(), x));
  if (c.keys.has("output_padding")) {
    const Shape extra =
        for_each_dimension(json_sizes(c, "output_padding"), "output_padding", slidings.size());
    for (std::size_t i = 0; i < extra.size(); ++i) slidings[i].after = slidings[i].after - extra[i];
  }
  return transposed_convolution(c.builder, x, c[1], c.optional(2), slidings, c.keys.integer("groups", 1));
}

Value json_weight_gradient(const JsonCall& c, const Value& x) {
  const Shape shape = c.keys.sizes("weight_size");
  const Slidings slidings = json_slidings(c, x, kernel_of(shape, x));
  Value gradient = convolution_weight_gradient(c.builder, x, c[1], slidings, c.keys.integer("groups", 1));
  if (gradient.shape() != shape)
    bad_input("the operands are for a weight of {}, not {}", shape_text(gradient.shape()), shape_text(shape));
  return gradient;
}

Pool json_pool(const JsonCall& c, const Value& x) {
  const std::size_t count = x.rank() - 2;
  if (c.keys.has("output_size"))
    return {.adaptive_sizes = for_each_dimension(json_sizes(c, "output_size"), "output_size", count)};
  const Shape kernel = for_each_dimension(json_sizes(c, "kernel_size"), "kernel_size", count);
  Pool pool{json_slidings(c, x, kernel, true), c.keys.flag("ceil_mode")};
  for (const Sliding& sliding : pool.slidings) {
    if (max(sliding.before, sliding.after).upper() >= sliding.span().upper())
      bad_input("the padding must be less than the window, which is {}", sliding.span().str());
  }
  return pool;
}

Value json_max_pool(const JsonCall& c, const Value& x) { return max_pool(c.builder, x, json_pool(c, x)); }

Value json_max_pool_indices(const JsonCall& c, const Value& x) {
  const Shape plane = with_size(with_size(x.shape(), 0, 1), 1, 1);
  return max_pool_places(c.builder, x, json_pool(c, x),
                         c.builder.reshape(c.builder.arange(element_count(plane)), plane));
}

Value json_average_pool(const JsonCall& c, const Value& x) {
  if (!c.keys.has("divisor_override"))
    return average_pool(c.builder, x, json_pool(c, x), c.keys.flag("count_include_pad", true));
  return c.builder.div(sum_pool(c.builder, x, json_pool(c, x)), c.keys.integer("divisor_override"));
}

// PyTorch takes no absolute values, and scales a window that hangs over the edge up to a whole one.
Value json_lp_pool(const JsonCall& c, const Value& x) {
  GraphBuilder& b = c.builder;
  const double power = c.keys.real("norm_type");
  const Pool pool = json_pool(c, x);
  Size taps = 1;
  for (const Sliding& sliding : pool.slidings) taps = taps * sliding.kernel;
  const Value mean = average_pool(b, b.binary(Primitive::Pow, x, power), pool, true);
  return b.binary(Primitive::Pow, b.mul(mean, taps), 1 / power);
}

// As in PyTorch, the batch may be left out.
template <int kDimensions, Value (*kBuild)(const JsonCall&, const Value&)>
Value in_dimensions(const JsonCall& c) {
  if (c[0].rank() == kDimensions + 2) return kBuild(c, c[0]);
  if (c[0].rank() != kDimensions + 1)
    bad_input("{} must have rank {} or {}", c[0].describe(), kDimensions + 1, kDimensions + 2);
  Shape shape = c[0].shape();
  shape.insert(shape.begin(), 1);
  const Value result = kBuild(c, c.builder.reshape(c[0], shape));
  return c.builder.reshape(result, {result.shape().begin() + 1, result.shape().end()});
}

Filter::Kind filter_named(std::string_view mode) {
  return mode.starts_with("nearest") ? Filter::Kind::Nearest
         : mode == "bicubic"         ? Filter::Kind::Cubic
                                     : Filter::Kind::Linear;
}

// PyTorch finds each source in the arithmetic of the tensor's own type, which decides where steps fall.
Value json_interpolate(const JsonCall& c) {
  GraphBuilder& b = c.builder;
  Value x = c[0];
  if (x.rank() < 3) bad_input("{} must have a batch, channels and more dimensions", x.describe());
  const std::size_t count = x.rank() - 2;
  if (c.keys.has("size") == c.keys.has("scale_factor")) bad_input("it takes either 'size' or 'scale_factor'");
  const std::string mode =
      c.choice("mode", {"nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic"});
  const bool aligns = c.keys.flag("align_corners");
  const Filter filter{filter_named(mode)};
  const DType real =
      x.dtype() == DType::F64 && filter.kind != Filter::Kind::Nearest ? DType::F64 : DType::F32;
  for (int dim = 2; dim < x.rank(); ++dim) {
    const Size from = x.shape()[dim];
    std::optional<double> factor;
    if (c.keys.has("scale_factor"))
      factor = for_each_dimension(c.keys.reals("scale_factor"), "scale_factor", count)[dim - 2];
    const Size to = factor ? scaled_size(from, *factor)
                           : for_each_dimension(json_sizes(c, "size"), "size", count)[dim - 2];
    if (!b.fits_in(1, to)) bad_input("dim {} of {} cannot take the size {}", dim, x.describe(), to.str());
    if (to == from && factor.value_or(1) == 1) continue;
    const auto times = to.divide_exactly(from);
    if (filter.kind == Filter::Kind::Nearest && times && (!factor || *factor == std::floor(*factor))) {
      x = repeat_elements(b, x, dim, *times);
      continue;
    }
    const Value step = aligns   ? b.div(b.promote(from - 1, real), max(to - 1, 1))
                       : factor ? b.promote(1 / *factor, real)
                                : b.div(b.promote(from, real), to);
    const Value index = b.promote(b.arange(to), real);
    Value place = b.mul(aligns || mode == "nearest" ? index : b.add(index, 0.5), step);
    if (filter.kind != Filter::Kind::Nearest && !aligns) place = b.sub(place, 0.5);
    x = resample(b, x, dim, filter.kind == Filter::Kind::Linear ? b.relu(place) : place, filter);
  }
  return x;
}

Value json_grid_sample(const JsonCall& c) {
  const std::string padding = c.choice("padding_mode", {"zeros", "border", "reflection"});
  return grid_sample(c.builder, c[0], c[1],
                     filter_named(c.choice("mode", {"bilinear", "nearest", "bicubic"})),
                     grid_padding_named(padding), c.keys.flag("align_corners"));
}

Value json_unfold(const JsonCall& c) {
  return c.builder.window(c[0], c.keys.integer("dimension"), c.keys.size("size"), c.keys.integer("step"));
}

constexpr std::string_view kConvolutionKeys = "stride padding dilation groups";
constexpr std::string_view kTransposedKeys = "stride padding output_padding dilation groups";
constexpr std::string_view kGradientKeys = "weight_size stride padding dilation groups";
constexpr std::string_view kMaxKeys = "kernel_size stride padding dilation ceil_mode";
constexpr std::string_view kAverageKeys =
    "kernel_size stride padding ceil_mode count_include_pad divisor_override";
constexpr std::string_view kLpKeys = "norm_type kernel_size stride ceil_mode";

constexpr JsonOp kWindowOps[] = {
    {"conv1d", 2, 3, kConvolutionKeys, in_dimensions<1, json_convolution>},
    {"conv2d", 2, 3, kConvolutionKeys, in_dimensions<2, json_convolution>},
    {"conv3d", 2, 3, kConvolutionKeys, in_dimensions<3, json_convolution>},
    {"conv_transpose1d", 2, 3, kTransposedKeys, in_dimensions<1, json_transposed_convolution>},
    {"conv_transpose2d", 2, 3, kTransposedKeys, in_dimensions<2, json_transposed_convolution>},
    {"conv_transpose3d", 2, 3, kTransposedKeys, in_dimensions<3, json_transposed_convolution>},
    {"conv1d_weight", 2, 2, kGradientKeys, in_dimensions<1, json_weight_gradient>},
    {"conv2d_weight", 2, 2, kGradientKeys, in_dimensions<2, json_weight_gradient>},
    {"conv3d_weight", 2, 2, kGradientKeys, in_dimensions<3, json_weight_gradient>},
    {"max_pool1d", 1, 1, kMaxKeys, in_dimensions<1, json_max_pool>},
    {"max_pool2d", 1, 1, kMaxKeys, in_dimensions<2, json_max_pool>},
    {"max_pool3d", 1, 1, kMaxKeys, in_dimensions<3, json_max_pool>},
    {"max_pool1d_indices", 1, 1, kMaxKeys, in_dimensions<1, json_max_pool_indices>},
    {"max_pool2d_indices", 1, 1, kMaxKeys, in_dimensions<2, json_max_pool_indices>},
    {"max_pool3d_indices", 1, 1, kMaxKeys, in_dimensions<3, json_max_pool_indices>},
    {"avg_pool1d", 1, 1, kAverageKeys, in_dimensions<1, json_average_pool>},
    {"avg_pool2d", 1, 1, kAverageKeys, in_dimensions<2, json_average_pool>},
    {"avg_pool3d", 1, 1, kAverageKeys, in_dimensions<3, json_average_pool>},
    {"lp_pool1d", 1, 1, kLpKeys, in_dimensions<1, json_lp_pool>},
    {"lp_pool2d", 1, 1, kLpKeys, in_dimensions<2, json_lp_pool>},
    {"lp_pool3d", 1, 1, kLpKeys, in_dimensions<3, json_lp_pool>},
    {"adaptive_max_pool1d", 1, 1, "output_size", in_dimensions<1, json_max_pool>},
    {"adaptive_max_pool2d", 1, 1, "output_size", in_dimensions<2, json_max_pool>},
    {"adaptive_max_pool3d", 1, 1, "output_size", in_dimensions<3, json_max_pool>},
    {"adaptive_max_pool1d_indices", 1, 1, "output_size", in_dimensions<1, json_max_pool_indices>},
    {"adaptive_max_pool2d_indices", 1, 1, "output_size", in_dimensions<2, json_max_pool_indices>},
    {"adaptive_max_pool3d_indices", 1, 1, "output_size", in_dimensions<3, json_max_pool_indices>},
    {"adaptive_avg_pool1d", 1, 1, "output_size", in_dimensions<1, json_average_pool>},
    {"adaptive_avg_pool2d", 1, 1, "output_size", in_dimensions<2, json_average_pool>},
    {"adaptive_avg_pool3d", 1, 1, "output_size", in_dimensions<3, json_average_pool>},
    {"unfold", 1, 1, "dimension size step", json_unfold},
    {"interpolate", 1, 1, "size scale_factor mode align_corners", json_interpolate},
    {"grid_sample", 2, 2, "mode padding_mode align_corners", json_grid_sample},
};

}  // namespace

std::span<const JsonOp> json_window_ops() { return kWindowOps; }

}  // namespace autotune::codegen
