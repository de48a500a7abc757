// Convolutions and pools.

#include <algorithm>

#include "codegen/graph/windows.h"
#include "driver/onnx/ops.h"
#include "runtime/base/error.h"

namespace autotune::driver::onnx {
namespace {

using codegen::Sliding;
using codegen::Slidings;

std::string auto_padding(Call& c) {
  return c.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

// With the padding that `pads` gives.
Slidings given_slidings(Call& c, const Value& x, const Shape& kernel) {
  const std::size_t count = kernel.size();
  const Axes strides = c.integers("strides", count, 1), dilations = c.integers("dilations", count, 1);
  const Axes pads = c.integers("pads", 2 * count, 0);
  if (std::ranges::any_of(pads, [](std::int64_t pad) { return pad < 0; }))
    bad_input("'pads' must not be negative");
  Slidings slidings;
  for (std::size_t i = 0; i < count; ++i)
    slidings.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[count + i]});
  check_slidings(x, slidings);
  return slidings;
}

Slidings padded_slidings(Call& c, const Shape& kernel) {
  Slidings slidings = given_slidings(c, c[0], kernel);
  const std::string mode = auto_padding(c);
  for (int dim = 2; Sliding & sliding : slidings) {
    if (mode == "VALID") sliding.before = sliding.after = 0;
    if (mode.starts_with("SAME")) sliding.pad_to_keep(c[0].shape()[dim], mode == "SAME_UPPER");
    ++dim;
  }
  return slidings;
}

Shape kernel_of_weight(Call& c, const Value& weight) {
  require_rank(weight, 3, kAnyNumber);
  Shape kernel = sizes_of(weight, 2, weight.rank());
  if (c.sizes_from("kernel_shape", kAnyNumber).value_or(kernel) != kernel)
    bad_input("'kernel_shape' is not that of {}", weight.describe());
  return kernel;
}

Results conv_transpose_op(Call& c) {
  Slidings slidings = given_slidings(c, c[0], kernel_of_weight(c, c[1]));
  const std::size_t count = slidings.size();
  const Axes extra = c.integers("output_padding", count, 0);
  const std::string mode = auto_padding(c);
  const Shape wanted = c.sizes_from("output_shape", kAnyNumber).value_or(Shape());
  if (!wanted.empty() && wanted.size() != count && wanted.size() != count + 2)
    bad_input("'output_shape' must hold {} integers", count);
  for (std::size_t i = 0; i < count; ++i) {
    Sliding& sliding = slidings[i];
    const Size& size = c[0].shape()[i + 2];
    if (mode == "VALID") sliding.before = sliding.after = 0;
    if (!wanted.empty() || mode.starts_with("SAME")) {
      const Size result = wanted.empty() ? size * sliding.stride : wanted[wanted.size() - count + i];
      const Size excess = (size - 1) * sliding.stride + extra[i] + sliding.span() - result;
      // What is lacking is added at the end.
      sliding.split_padding(max(excess, 0), mode == "SAME_UPPER");
      sliding.after = excess - sliding.before;
    }
    sliding.after = sliding.after - extra[i];
  }
  return transposed_convolution(c.b, c[0], c[1], c.optional(2), slidings, c.integer("group", 1));
}

Shape kernel_attribute(Call& c) {
  const Axes& kernel = c.at("kernel_shape").integers;
  return {kernel.begin(), kernel.end()};
}

codegen::Pool pool_of(Call& c) { return {padded_slidings(c, kernel_attribute(c)), c.flag("ceil_mode")}; }

Results max_pool_op(Call& c) {
  const codegen::Pool pool = pool_of(c);
  const Value& x = c[0];
  const bool by_columns = c.flag("storage_order");
  std::vector results{max_pool(c.b, x, pool)};
  if (c.output_count() < 2) return results;
  const Value index =
      max_pool_places(c.b, x, pool, c.b.reshape(c.b.arange(element_count(x.shape())), x.shape()));
  // In column-major order the places within an image have their digits the other way round.
  Value rest = index, turned = 0;
  for (int dim = x.rank() - 1; dim >= 2; --dim) {
    turned = c.b.add(c.b.mul(turned, x.shape()[dim]), c.b.binary(Primitive::Remainder, rest, x.shape()[dim]));
    rest = c.b.binary(Primitive::FloorDiv, rest, x.shape()[dim]);
  }
  results.push_back(by_columns ? c.b.add(c.b.mul(rest, element_count(sizes_of(x, 2, x.rank()))), turned)
                               : index);
  return results;
}

Results lp_pool_op(Call& c) {
  const double power = c.real("p", 2);
  const Value powers = c.b.binary(Primitive::Pow, c.b.unary(Primitive::Abs, c[0]), power);
  return c.b.binary(Primitive::Pow, sum_pool(c.b, powers, pool_of(c)), 1 / power);
}

Results max_unpool_op(Call& c) {
  Shape shape = c[0].shape();
  for (int dim = 2; const Sliding& sliding : given_slidings(c, c[0], kernel_attribute(c))) {
    shape[dim] = (shape[dim] - 1) * sliding.stride + sliding.kernel - sliding.before - sliding.after;
    ++dim;
  }
  if (c.has_input(2) && c.known_sizes(2) != shape && c.opset < 22)
    bad_input(
        "before opset 22, ONNX and its runtimes disagree on what the indices mean with this 'output_shape'");
  const auto flat = [&](const Value& x) { return c.b.reshape(x, {element_count(x.shape())}); };
  const Value zeros = c.b.full(c.has_input(2) ? c.known_sizes(2) : shape, 0, c[0].dtype());
  return c.b.reshape(c.b.scatter(Primitive::Scatter, flat(zeros), 0, flat(c[1]), flat(c[0])), zeros.shape());
}

// Each element of each block is added at the place that a window would have read it from.
Results col2im_op(Call& c) {
  require_rank(c[0], 3, 3);
  const Shape image = c.known_sizes(1), block = c.known_sizes(2);
  Shape shape{1, 1};
  shape.insert(shape.end(), image.begin(), image.end());
  const Size count = element_count(image);
  const Value places = c.b.reshape(c.b.arange(count), shape);
  const Value windows = windows_of(c.b, places, given_slidings(c, places, block), count);
  const Value index = c.b.transpose(c.b.reshape(windows, {-1, element_count(block)}), 0, 1);
  const Value parts = c.b.reshape(c[0], {c[0].shape()[0], -1, element_count(index.shape())});
  const Value zeros = c.b.full(with_size(parts.shape(), 2, count + 1), 0, parts.dtype());
  const Value sums = c.b.scatter(Primitive::ScatterAdd, zeros, 2,
                                 c.b.expand(c.b.reshape(index, {-1}), parts.shape()), parts);
  std::copy_n(parts.shape().begin(), 2, shape.begin());
  return c.b.reshape(c.b.slice(sums, 2, 0, count), shape);
}

constexpr OpEntry kWindowOps[] = {
    {"Conv", 3, [](Call& c) -> Results { return convolve(c, c[0], c[1], c.optional(2)); }},
    {"ConvTranspose", 3, conv_transpose_op},
    {"MaxPool", 1, max_pool_op},
    {"AveragePool", 1,
     [](Call& c) -> Results { return average_pool(c.b, c[0], pool_of(c), c.flag("count_include_pad")); }},
    {"LpPool", 1, lp_pool_op},
    {"MaxUnpool", 3, max_unpool_op},
    {"Col2Im", 3, col2im_op},
};

}  // namespace

Value convolve(Call& c, const Value& x, const Value& weight, const std::optional<Value>& bias) {
  return convolution(c.b, x, weight, bias, padded_slidings(c, kernel_of_weight(c, weight)),
                     c.integer("group", 1));
}

std::span<const OpEntry> window_ops() { return kWindowOps; }

}  // namespace autotune::driver::onnx
