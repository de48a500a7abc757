// Resizing and grid sampling. Coordinates are found in f64, so that a tie falls where it does exactly.

#include <algorithm>
#include <cmath>

#include "codegen/graph/sampling.h"
#include "driver/onnx/ops.h"
#include "runtime/base/error.h"

namespace autotune::driver::onnx {
namespace {

using codegen::Filter;

// What Resize does to one axis.
struct Stretch {
  int axis = 0;
  Size from, to;
  std::optional<double> scale;  // if it is not just to / from
  double crop_start = 0, crop_end = 1;

  double fixed_scale() const {
    if (scale) return *scale;
    if (!from.constant() || !to.constant()) bad_input("antialiasing needs sizes that are no symbols");
    return static_cast<double>(to.upper()) / static_cast<double>(from.upper());
  }
};

bool has_elements(Call& c, std::size_t input) {
  return c.has_input(input) && element_count(c[input].shape()) != 0;
}

void keep_aspect_ratio(std::vector<Stretch>& stretches, bool fits_within) {
  double scale = fits_within ? HUGE_VAL : 0;
  for (const Stretch& stretch : stretches) {
    if (!stretch.from.constant() || !stretch.to.constant())
      bad_input("keeping the aspect ratio needs fixed sizes");
    scale = fits_within ? std::min(scale, stretch.fixed_scale()) : std::max(scale, stretch.fixed_scale());
  }
  for (Stretch& stretch : stretches) {
    stretch.scale = scale;
    stretch.to = floor_div(codegen::scaled_size(stretch.from * 2, scale) + 1, 2);
  }
}

std::vector<Stretch> stretches_of(Call& c) {
  const Axes axes = c.has("axes") ? c.at("axes").integers : dim_range(0, c[0].rank());
  const std::size_t scales_at = c.opset < 11 ? 1 : 2;
  const Shape sizes = has_elements(c, 3) ? c.known_sizes(3) : Shape();
  const std::vector<double> scales = c.has("scales")              ? c.at("scales").reals
                                     : has_elements(c, scales_at) ? c.known_reals(scales_at)
                                                                  : std::vector<double>();
  if (sizes.size() + scales.size() != axes.size() || (!sizes.empty() && !scales.empty()))
    bad_input("it takes either a size or a scale for each of {} axes", axes.size());
  std::vector<Stretch> stretches;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Stretch& stretch = stretches.emplace_back(resolve_axis(c[0], axes[i]));
    if (std::ranges::count(stretches, stretch.axis, &Stretch::axis) > 1)
      bad_input("axis {} is listed twice", stretch.axis);
    stretch.from = c[0].shape()[stretch.axis];
    if (sizes.empty()) stretch.scale = scales[i];
    // ONNX multiplies in f32, where 10 x 0.7 is 7.
    const double slack = stretch.from.constant() && stretch.from.upper() < (1 << 22) ? 1 + 0x1p-24 : 1;
    stretch.to = sizes.empty() ? codegen::scaled_size(stretch.from, scales[i] * slack) : sizes[i];
  }
  const std::string policy = c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != "stretch" && !sizes.empty()) keep_aspect_ratio(stretches, policy == "not_larger");
  return stretches;
}

Value source_coordinates(Call& c, const Stretch& s, const std::string& mode, bool is_nearest) {
  codegen::GraphBuilder& b = c.b;
  const Value index = b.promote(b.arange(s.to), DType::F64);
  // A scale such as a third is not exact, and only in its own f32 does 1 / scale come out as 3.
  const DType working = is_nearest ? DType::F32 : DType::F64;
  const auto unscaled = [&](const Value& x) {
    return s.scale ? b.promote(b.div(b.promote(x, working), *s.scale), DType::F64)
                   : b.div(b.mul(x, s.from), s.to);
  };
  const Value length = b.promote(s.to, DType::F64);
  const auto unless_single = [&](const Value& x, const Value& single) {
    return b.where(b.gt(length, 1), x, single);
  };
  if (mode == "asymmetric") return unscaled(index);
  if (mode == "align_corners" || mode == "tf_crop_and_resize") {
    const bool is_whole = !s.scale || *s.scale == std::floor(*s.scale) ||
                          (s.from.constant() && static_cast<double>(s.from.upper()) * *s.scale ==
                                                    static_cast<double>(s.to.upper()));
    if (!is_whole && c.opset < 19) {
      bad_input(
          "before opset 19, ONNX and its runtimes disagree on {} with a scale that gives no whole size; "
          "give it sizes instead",
          mode);
    }
    const Value last = b.promote(s.from - 1, DType::F64);
    const Value along = b.div(b.mul(b.mul(index, s.crop_end - s.crop_start), last), b.sub(length, 1));
    const double middle = mode == "align_corners" ? 0 : (s.crop_start + s.crop_end) / 2;
    return unless_single(b.add(along, b.mul(last, s.crop_start)), b.mul(last, middle));
  }
  Value centre = unscaled(b.add(index, 0.5));
  if (mode == "tf_half_pixel_for_nn") return centre;
  if (mode == "half_pixel_symmetric") centre = b.add(centre, b.mul(b.sub(s.from, unscaled(length)), 0.5));
  return mode == "pytorch_half_pixel" ? unless_single(b.sub(centre, 0.5), 0) : b.sub(centre, 0.5);
}

// So that its floor is the element to take.
Value rounded_coordinates(Call& c, const Value& place, const std::string& rounding) {
  if (rounding == "floor") return place;
  if (rounding == "round_prefer_ceil") return c.b.add(place, 0.5);
  return c.b.unary(Primitive::Ceil, rounding == "ceil" ? place : c.b.sub(place, 0.5));
}

Results resize_op(Call& c) {
  const bool is_early = c.opset < 11;
  const std::string kind = c.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  const std::string mode =
      is_early ? "asymmetric"
               : c.choice("coordinate_transformation_mode",
                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  std::string rounding =
      c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  Filter filter{.kind = kind == "nearest" ? Filter::Kind::Nearest
                        : kind == "cubic" ? Filter::Kind::Cubic
                                          : Filter::Kind::Linear,
                .cubic_slope = c.real("cubic_coeff_a", -0.75),
                .excludes_outside = c.flag("exclude_outside")};
  const bool is_nearest = filter.kind == Filter::Kind::Nearest,
             antialiases = c.flag("antialias") && !is_nearest;
  const double outside = c.real("extrapolation_value", 0);
  std::vector<Stretch> stretches = stretches_of(c);
  const bool crops = mode == "tf_crop_and_resize";
  const std::vector<double> region = crops ? c.known_reals(1) : std::vector<double>();
  if (crops && region.size() != 2 * stretches.size())
    bad_input("'roi' must hold {} numbers", 2 * stretches.size());

  Value x = c[0], is_inside = true;
  for (std::size_t i = 0; i < stretches.size(); ++i) {
    Stretch& s = stretches[i];
    if (crops) s.crop_start = region[i], s.crop_end = region[stretches.size() + i];
    if (s.to == s.from && s.scale.value_or(1) == 1 && s.crop_start == 0 && s.crop_end == 1) continue;
    if (is_early) rounding = s.scale.value_or(1) < 1 ? "ceil" : "floor";
    const auto times = s.to.divide_exactly(s.from);
    const bool repeats = mode == "asymmetric" ? rounding == "floor"
                                              : mode.ends_with("half_pixel") && rounding.starts_with("round");
    if (is_nearest && repeats && times && s.scale.value_or(1) == std::floor(s.scale.value_or(1))) {
      x = repeat_elements(c.b, x, s.axis, *times);
      continue;
    }
    const Value place = source_coordinates(c, s, mode, is_nearest);
    if (antialiases) filter.width = std::max(1 / s.fixed_scale(), 1.0);
    x = resample(c.b, x, s.axis, is_nearest ? rounded_coordinates(c, place, rounding) : place, filter);
    const Value within = c.b.binary(Primitive::And, c.b.ge(place, 0), c.b.ge(s.from - 1, place));
    if (crops) is_inside = c.b.binary(Primitive::And, is_inside, along_axis(c, within, s.axis, x.rank()));
  }
  return crops ? c.b.where(is_inside, x, c.b.promote(outside, x.dtype())) : x;
}

Results grid_sample_op(Call& c) {
  const std::string mode = c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const Filter::Kind kind = mode == "nearest"         ? Filter::Kind::Nearest
                            : mode.ends_with("cubic") ? Filter::Kind::Cubic
                                                      : Filter::Kind::Linear;
  return grid_sample(c.b, c[0], c[1], kind, codegen::grid_padding_named(c.text("padding_mode", "zeros")),
                     c.flag("align_corners"));
}

Results affine_grid_op(Call& c) {
  const Shape size = c.known_sizes(1);
  const int n = static_cast<int>(size.size()) - 2;
  if (n < 2 || n > 3 || c[0].shape() != Shape{size[0], n, n + 1})
    bad_input("{} does not map a grid of {}", c[0].describe(), shape_text(size));
  Shape column(n + 2, 1);
  column.front() = size[0], column.back() = n;
  const auto factors = [&](int i) { return c.b.reshape(c.b.slice(c[0], 2, i, i + 1), column); };
  Value grid = factors(n);
  for (int i = 0; i < n; ++i) {
    const Size& count = size[n + 1 - i];
    const Value offset = c.b.promote(c.b.sub(c.b.mul(c.b.arange(count), 2), count - 1), c[0].dtype());
    const Value place = c.b.div(offset, c.flag("align_corners") ? max(count - 1, 1) : count);
    grid = c.b.add(grid, c.b.mul(along_axis(c, place, n - i, n + 2), factors(i)));
  }
  return grid;
}

// Each bin is the mean of a square of samples, which are read as a grid is.
Results roi_align_op(Call& c) {
  codegen::GraphBuilder& b = c.b;
  require_rank(c[0], 4, 4);
  require_rank(c[1], 2, 2);
  c.choice("mode", {"avg"});
  const std::int64_t samples = c.integer("sampling_ratio", 0);
  if (samples < 1) bad_input("sampling_ratio=0 is not supported: it makes the work depend on the regions");
  const bool is_centred = c.opset >= 16 && c.choice("coordinate_transformation_mode",
                                                    {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Size regions = c[1].shape()[0];
  const Value boxes = b.sub(b.mul(c[1], c.real("spatial_scale", 1)), is_centred ? 0.5 : 0);
  const Shape bins{c.integer("output_height", 1), c.integer("output_width", 1)};
  const Shape points{regions, bins[0] * samples, bins[1] * samples, 1};
  std::vector<Value> grid;
  Value is_near = true;
  for (const int axis : {1, 0}) {
    const auto edge = [&](int at) { return b.reshape(b.slice(boxes, 1, at, at + 1), {regions, 1, 1, 1}); };
    const Size &size = c[0].shape()[axis + 2], &count = points[axis + 1];
    const Value start = edge(1 - axis), extent = b.sub(edge(3 - axis), start);
    const Value share =
        along_axis(c, b.div(b.add(b.promote(b.arange(count), boxes.dtype()), 0.5), count), axis + 1, 4);
    const Value place = b.add(start, b.mul(share, is_centred ? extent : b.clamp(extent, 1, {})));
    is_near = b.binary(Primitive::And, is_near, b.binary(Primitive::And, b.ge(place, -1), b.ge(size, place)));
    grid.push_back(b.expand(b.sub(b.div(b.add(b.mul(place, 2), 1), size), 1), points));
  }
  const Value values = grid_sample(b, b.index_select(c[0], 0, c[2]), b.cat(grid, 3), Filter::Kind::Linear,
                                   codegen::GridPadding::Border, false);
  const Value counted = b.where(b.permute(is_near, {0, 3, 1, 2}), values, 0);
  return b.mean(b.reshape(counted, {regions, c[0].shape()[1], bins[0], samples, bins[1], samples}),
                Axes{3, 5});
}

constexpr OpEntry kSamplingOps[] = {
    {"Resize", 4, resize_op},          {"Upsample", 2, resize_op},    {"GridSample", 2, grid_sample_op},
    {"AffineGrid", 2, affine_grid_op}, {"RoiAlign", 3, roi_align_op},
};

}  // namespace

std::span<const OpEntry> sampling_ops() { return kSamplingOps; }

}  // namespace autotune::driver::onnx
