#include "codegen/graph/sampling.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::codegen {
namespace {

constexpr double kWidestFilter = 0x1p20;

// One element that a filter reads.
struct Tap {
  Value place;  // a whole number, as a float
  Value weight;
};

Value filter_weight(GraphBuilder& b, const Value& distance, const Filter& filter) {
  const Value d = b.unary(Primitive::Abs, filter.width == 1 ? distance : b.div(distance, filter.width));
  if (filter.kind == Filter::Kind::Linear) return b.relu(b.sub(1, d));
  const double a = filter.cubic_slope;
  const Value near = b.add(b.mul(b.mul(b.sub(b.mul(d, a + 2), a + 3), d), d), 1);
  const Value far = b.mul(b.sub(b.mul(b.add(b.mul(b.sub(d, 5), d), 8), d), 4), a);
  return b.where(b.lt(d, 1), near, b.where(b.lt(d, 2), far, 0));
}

Tap tap_at(GraphBuilder& b, const Value& coordinates, const Value& offset, const Filter& filter) {
  const Value floor = b.unary(Primitive::Floor, coordinates);
  return {b.add(floor, offset), filter_weight(b, b.sub(b.sub(coordinates, floor), offset), filter)};
}

// How many taps lie on each side.
int reach_of(const Filter& filter) {
  if (!(filter.width <= kWidestFilter)) bad_input("antialiasing may shrink by at most 2^20");
  return static_cast<int>(std::ceil(filter.width * (filter.kind == Filter::Kind::Cubic ? 2 : 1)));
}

std::vector<Tap> filter_taps(GraphBuilder& b, const Value& coordinates, const Filter& filter) {
  std::vector<Tap> taps;
  for (int offset = 1 - reach_of(filter); offset <= reach_of(filter); ++offset)
    taps.push_back(tap_at(b, coordinates, offset, filter));
  return taps;
}

Value is_inside(GraphBuilder& b, const Value& place, const Size& size) {
  return b.binary(Primitive::And, b.ge(place, 0), b.lt(place, size));
}

// Also for a NaN, whose conversion may give anything.
Value nearest_index(GraphBuilder& b, const Value& place, const Size& size) {
  const Value bounded = b.binary(Primitive::Minimum, place, size);
  return b.clamp(b.promote(b.where(b.gt(place, 0), bounded, 0), DType::I64), {}, size - 1);
}

void require_samples(GraphBuilder& b, const Value& x, int dim, Filter::Kind kind) {
  if (!b.fits_in(1, x.shape()[dim])) bad_input("dim {} of {} has nothing to sample", dim, x.describe());
  if (kind != Filter::Kind::Nearest && !is_float(x.dtype()))
    bad_input("{} must have a float dtype to be interpolated", x.describe());
}

// A stretched filter has too many taps to write out, so they are a dimension that is summed.
Value resample_widely(GraphBuilder& b, const Value& x, int dim, const Value& coordinates,
                      const Filter& filter) {
  const Size &size = x.shape()[dim], &count = coordinates.shape()[0];
  const Size taps = 2 * reach_of(filter);
  Tap tap =
      tap_at(b, b.reshape(coordinates, {count, 1}), b.add(b.arange(taps), 1 - reach_of(filter)), filter);
  if (filter.excludes_outside) tap.weight = b.where(is_inside(b, tap.place, size), tap.weight, 0);
  const Value weights = b.div(tap.weight, b.reduce(Primitive::Sum, tap.weight, dim_range(1, 2), true));
  Shape shape = with_size(x.shape(), dim, count), along{count, taps};
  shape.insert(shape.begin() + dim + 1, taps);
  along.resize(shape.size() - dim, 1);
  const Value picked = b.index_select(x, dim, b.reshape(nearest_index(b, tap.place, size), {count * taps}));
  return b.reduce(Primitive::Sum,
                  b.mul(b.reshape(picked, shape), b.reshape(b.promote(weights, x.dtype()), along)),
                  dim_range(dim + 1, dim + 2));
}

Value padded_place(GraphBuilder& b, Value place, const Size& size, GridPadding padding, bool align_corners) {
  if (padding == GridPadding::Zeros) return place;
  if (padding == GridPadding::Reflection) {
    const double low = align_corners ? 0 : -0.5;
    const Size span = max(align_corners ? size - 1 : size, 1);
    const Value folded = b.binary(Primitive::Fmod, b.unary(Primitive::Abs, b.sub(place, low)), span * 2);
    place = b.add(b.binary(Primitive::Minimum, folded, b.sub(span * 2, folded)), low);
  }
  return b.where(b.gt(place, 0), b.clamp(place, {}, size - 1), 0);  // a NaN goes to the first edge
}

// A corner of the cell around each point of a grid.
struct Corner {
  Value index = 0;
  Value weight = 1;
  Value is_inside = true;
};

}  // namespace

Value resample(GraphBuilder& b, const Value& x, int dim, const Value& coordinates, const Filter& filter) {
  require_samples(b, x, dim, filter.kind);
  const Size& size = x.shape()[dim];
  const auto at = [&](const Value& place) { return b.index_select(x, dim, nearest_index(b, place, size)); };
  if (filter.kind == Filter::Kind::Nearest) return at(coordinates);
  if (filter.width > 1) return resample_widely(b, x, dim, coordinates, filter);

  std::vector<Tap> taps = filter_taps(b, coordinates, filter);
  Value total = 0;
  for (Tap& tap : taps) {
    if (filter.excludes_outside) tap.weight = b.where(is_inside(b, tap.place, size), tap.weight, 0);
    total = b.add(total, tap.weight);
  }
  const Shape along = with_size(Shape(x.rank(), 1), dim, coordinates.shape()[0]);
  std::optional<Value> result;
  for (const Tap& tap : taps) {
    const Value weight = filter.excludes_outside ? b.div(tap.weight, total) : tap.weight;
    const Value term = b.mul(at(tap.place), b.reshape(b.promote(weight, x.dtype()), along));
    result = result ? b.add(*result, term) : term;
  }
  return *result;
}

Value repeat_elements(GraphBuilder& b, const Value& x, int dim, const Size& times) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + dim + 1, 1);
  const Value copies = b.expand(b.reshape(x, shape), with_size(shape, dim + 1, times));
  return b.reshape(copies, with_size(x.shape(), dim, x.shape()[dim] * times));
}

Size scaled_size(const Size& size, double factor) {
  if (!(factor > 0 && factor <= 0x1p20)) bad_input("the scale {} must be above 0, and at most 2^20", factor);
  if (const auto fixed = size.constant())
    return static_cast<std::int64_t>(static_cast<double>(*fixed) * factor);
  for (std::int64_t parts = 1; parts <= 1024; parts *= 2) {
    const double whole = factor * static_cast<double>(parts);
    if (whole == std::floor(whole)) return floor_div(size * static_cast<std::int64_t>(whole), parts);
  }
  bad_input("the size {} is symbolic, so its scale must be a multiple of 2^-10, not {}", size.str(), factor);
}

GridPadding grid_padding_named(std::string_view name) {
  if (name == "zeros") return GridPadding::Zeros;
  if (name == "border") return GridPadding::Border;
  if (name != "reflection") bad_input("the padding mode {} is not supported", quote_name(name));
  return GridPadding::Reflection;
}

Value grid_sample(GraphBuilder& b, const Value& x, const Value& grid, Filter::Kind kind, GridPadding padding,
                  bool align_corners) {
  const int n = x.rank() - 2;
  if (n < 1 || n > 3 || grid.rank() != x.rank() || grid.shape()[0] != x.shape()[0] ||
      grid.shape().back() != n || !is_float(grid.dtype())) {
    bad_input("{} is not a grid of 1 to 3 float coordinates for {}", grid.describe(), x.describe());
  }
  const Size &batch = x.shape()[0], &channels = x.shape()[1];
  const Shape places(grid.shape().begin() + 1, grid.shape().end() - 1);
  const Size count = element_count(places);
  const Value points = b.promote(b.as_stored(grid), compute_type(grid.dtype()));

  std::vector<Corner> corners(1);
  for (int dim = 2; dim < x.rank(); ++dim) {
    require_samples(b, x, dim, kind);
    const Size& size = x.shape()[dim];
    const int column = x.rank() - 1 - dim;
    const Value shifted = b.add(b.reshape(b.slice(points, -1, column, column + 1), {batch, 1, count}), 1);
    Value place = b.mul(align_corners ? b.mul(shifted, size - 1) : b.sub(b.mul(shifted, size), 1), 0.5);
    const auto padded = [&](const Value& at) { return padded_place(b, at, size, padding, align_corners); };
    if (kind != Filter::Kind::Cubic) place = padded(place);
    const std::vector<Tap> taps = kind == Filter::Kind::Nearest
                                      ? std::vector<Tap>{{b.unary(Primitive::Round, place), 1}}
                                      : filter_taps(b, place, {kind});
    std::vector<Corner> finer;
    for (const Corner& corner : corners) {
      for (const Tap& tap : taps) {
        const Value at = kind == Filter::Kind::Cubic ? padded(tap.place) : tap.place;
        finer.push_back({b.add(b.mul(corner.index, size), nearest_index(b, at, size)),
                         b.mul(corner.weight, tap.weight),
                         b.binary(Primitive::And, corner.is_inside, is_inside(b, at, size))});
      }
    }
    corners = std::move(finer);
  }

  const Value table =
      b.reshape(x, {batch, channels, element_count({x.shape().begin() + 2, x.shape().end()})});
  std::optional<Value> result;
  for (const Corner& corner : corners) {
    const Value picked = b.gather(table, 2, b.expand(corner.index, {batch, channels, count}));
    const Value term = b.mul(b.where(corner.is_inside, picked, false), b.promote(corner.weight, x.dtype()));
    result = result ? b.add(*result, term) : term;
  }
  Shape shape{batch, channels};
  shape.insert(shape.end(), places.begin(), places.end());
  return b.reshape(*result, shape);
}

}  // namespace autotune::codegen
