// Normalisations.
#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

struct Moments {
  Value mean, centred, variance;
};

Moments moments_over(Call& c, const Value& x, const Axes& axes) {
  const Value mean = c.b.mean(x, axes, true), centred = c.b.sub(x, mean);
  return {mean, centred, c.b.mean(c.b.mul(centred, centred), axes, true)};
}

Value inverse_deviation(Call& c, const Value& variance) {
  return c.b.unary(Primitive::Rsqrt, c.b.add(variance, c.real("epsilon", 1e-5)));
}

Value standardised(Call& c, const Value& x, const Axes& axes) {
  const Moments moments = moments_over(c, x, axes);
  return c.b.mul(moments.centred, inverse_deviation(c, moments.variance));
}

// An input that has a value for each channel of `x`, or for each element of a sample.
Value per_channel(Call& c, std::size_t input, const Value& x) {
  const Value parameter = c.b.promote(c[input], x.dtype());
  return parameter.rank() == 1 && x.rank() > 1 ? along_axis(c, parameter, 1, x.rank()) : parameter;
}

Value scaled_by_channel(Call& c, const Value& x) {
  const Value scaled = c.b.mul(x, per_channel(c, 1, x));
  return c.b.add(scaled, per_channel(c, 2, x));
}

Results batch_norm_op(Call& c) {
  c.ignore({"spatial", "is_test"});
  const Value& x = c[0];
  const double momentum = c.real("momentum", 0.9);
  if (!c.flag("training_mode")) {
    const Value centred = c.b.sub(x, per_channel(c, 3, x));
    return scaled_by_channel(c, c.b.mul(centred, inverse_deviation(c, per_channel(c, 4, x))));
  }
  Axes axes = dim_range(2, x.rank());
  axes.push_back(0);
  const Moments batch = moments_over(c, x, axes);
  const auto running = [&](const Value& before, const Value& now) {
    const Value fresh = c.b.promote(c.b.reshape(now, before.shape()), before.dtype());
    return c.b.add(c.b.mul(before, momentum), c.b.mul(fresh, 1 - momentum));
  };
  return std::vector{scaled_by_channel(c, standardised(c, x, axes)), running(c[3], batch.mean),
                     running(c[4], batch.variance)};
}

Results instance_norm_op(Call& c) {
  require_rank(c[0], 3, kAnyNumber);
  return scaled_by_channel(c, standardised(c, c[0], dim_range(2, c[0].rank())));
}

// Before opset 21 the scale and the bias are for each group.
Results group_norm_op(Call& c) {
  c.ignore({"stash_type"});
  const Value& x = c[0];
  require_rank(x, 2, kAnyNumber);
  const std::int64_t groups = c.integer("num_groups");
  if (groups < 1 || !x.shape()[1].divide_exactly(groups))
    bad_input("{} does not split into {} groups", x.describe(), groups);
  const Size group_size = floor_div(element_count(sizes_of(x, 1, x.rank())), groups);
  const Value unit = standardised(c, c.b.reshape(x, {x.shape()[0], groups, group_size}), {2});
  if (c.opset < 21 && c[1].shape() == Shape{groups})
    return c.b.reshape(scaled_by_channel(c, unit), x.shape());
  return scaled_by_channel(c, c.b.reshape(unit, x.shape()));
}

Axes trailing_axes(Call& c) { return dim_range(resolve_axis(c[0], c.integer("axis", -1)), c[0].rank()); }

// Statistics are never computed in less than f32, nor in less than the input's precision.
Value at_stash_precision(Call& c) {
  return dtype_of_element(c.integer("stash_type", 1)) == DType::F64 ? c.b.promote(c[0], DType::F64) : c[0];
}

Results layer_norm_op(Call& c) {
  const Moments moments = moments_over(c, at_stash_precision(c), trailing_axes(c));
  const Value inverse = inverse_deviation(c, moments.variance);
  Value y = c.b.mul(c.b.promote(c.b.mul(moments.centred, inverse), c[0].dtype()), c[1]);
  if (c.has_input(2)) y = c.b.add(y, c[2]);
  const DType stash = dtype_of_element(c.integer("stash_type", 1));
  return std::vector{c.b.promote(y, c[0].dtype()), c.b.promote(moments.mean, stash),
                     c.b.promote(inverse, stash)};
}

Results rms_norm_op(Call& c) {
  const Value x = at_stash_precision(c);
  const Value unit = c.b.mul(x, inverse_deviation(c, c.b.mean(c.b.mul(x, x), trailing_axes(c), true)));
  return c.b.mul(c.b.promote(unit, c[1].dtype()), c[1]);
}

Results lp_norm_op(Call& c) {
  const Axes axis{resolve_axis(c[0], c.integer("axis", -1))};
  const std::int64_t p = c.integer("p", 2);
  if (p != 1 && p != 2) bad_input("p is 1 or 2, not {}", p);
  const Value sum =
      c.b.reduce(Primitive::Sum, p == 1 ? c.b.unary(Primitive::Abs, c[0]) : c.b.mul(c[0], c[0]), axis, true);
  const Value norm = p == 1 ? sum : c.b.unary(Primitive::Sqrt, sum);
  return c.b.where(c.b.binary(Primitive::Eq, norm, 0), 0, c.b.div(c[0], norm));
}

Results mean_variance_norm_op(Call& c) {
  const Moments moments = moments_over(c, c[0], c.has("axes") ? c.at("axes").integers : Axes{0, 2, 3});
  return c.b.div(moments.centred, c.b.add(c.b.unary(Primitive::Sqrt, moments.variance), 1e-9));
}

Results local_response_norm_op(Call& c) {
  constexpr std::int64_t kWidestWindow = 1024;
  const Value& x = c[0];
  require_rank(x, 2, kAnyNumber);
  const std::int64_t window = c.integer("size");
  if (window < 1 || window > kWidestWindow) bad_input("'size' must be from 1 to {}", kWidestWindow);
  Shape amounts(2 * (x.rank() - 2), 0);
  amounts.insert(amounts.end(), {(window - 1) / 2, window / 2});
  const Value squares = c.b.pad(c.b.mul(x, x), amounts);
  Value sum = c.b.slice(squares, 1, 0, x.shape()[1]);
  for (std::int64_t i = 1; i < window; ++i) sum = c.b.add(sum, c.b.slice(squares, 1, i, x.shape()[1] + i));
  const Value base =
      c.b.add(c.b.mul(sum, c.real("alpha", 1e-4) / static_cast<double>(window)), c.real("bias", 1));
  return c.b.div(x, c.b.binary(Primitive::Pow, base, c.real("beta", 0.75)));
}

constexpr OpEntry kNormalisationOps[] = {
    {"BatchNormalization", 5, batch_norm_op}, {"InstanceNormalization", 3, instance_norm_op},
    {"GroupNormalization", 3, group_norm_op}, {"LayerNormalization", 3, layer_norm_op},
    {"RMSNormalization", 2, rms_norm_op},     {"SimplifiedLayerNormalization", 2, rms_norm_op},
    {"LpNormalization", 1, lp_norm_op},       {"MeanVarianceNormalization", 1, mean_variance_norm_op},
    {"LRN", 1, local_response_norm_op},
};

}  // namespace

std::span<const OpEntry> normalisation_ops() { return kNormalisationOps; }

}  // namespace autotune::driver::onnx
