// Pools: reductions over windows.

#include <algorithm>
#include <cmath>

#include "codegen/graph/elements.h"
#include "codegen/graph/windows.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

// The pool's slidings, padded at the end to just what their last windows need.
Slidings with_overhang(GraphBuilder& b, const Value& x, const Pool& pool) {
  check_slidings(x, pool.slidings);
  Slidings slidings = pool.slidings;
  for (int dim = 2; pool.ceil_mode && dim < x.rank(); ++dim) {
    Sliding& sliding = slidings[dim - 2];
    const Size filled = sliding.before + x.shape()[dim];
    const Size last_start =
        b.least(filled + sliding.after - sliding.span() + (sliding.stride - 1), filled - 1);
    if (!b.fits_in(0, last_start)) continue;  // windows_of() refuses it
    sliding.after = floor_div(last_start, sliding.stride) * sliding.stride + sliding.span() - filled;
  }
  return slidings;
}

// Where each of `count` adaptive windows over `size` elements starts and ends.
std::pair<Value, Value> adaptive_bounds(GraphBuilder& b, const Size& size, const Size& count) {
  const Value start = b.mul(b.arange(count), size);
  return {b.binary(Primitive::FloorDiv, start, count),
          b.binary(Primitive::FloorDiv, b.add(start, size + count - 1), count)};
}

// Shapes a value so that it broadcasts with its first dimension at `dim` of a tensor of `rank`.
Value placed_at(GraphBuilder& b, const Value& x, int dim, int rank) {
  Shape shape = x.shape();
  shape.resize(rank - dim, 1);
  return b.reshape(x, shape);
}

Value adaptive_windows(GraphBuilder& b, const Value& x, const Shape& counts, const Value& filler) {
  check_slidings(x, Slidings(counts.size()));
  Value result = channels_last(b, x);
  for (int dim = 1; dim <= counts.size(); ++dim) {
    const Size &size = x.shape()[dim + 1], &count = counts[dim - 1];
    if (count.lower() < 1 || !b.fits_in(1, size))
      bad_input("dim {} of {} cannot be pooled to a size of {}", dim + 1, x.describe(), count.str());
    Shape shape = with_size(result.shape(), dim, count);
    if (const auto length = size.divide_exactly(count)) {
      shape.insert(shape.begin() + dim + 1, *length);
      result = b.reshape(result, shape);
    } else {
      const Size longest = floor_div(size + count - 1, count) + 1;
      shape.insert(shape.begin() + dim + 1, longest);
      const auto [start, end] = adaptive_bounds(b, size, count);
      const Value index = b.add(b.reshape(start, {count, 1}), b.arange(longest));
      const Value inside = b.lt(index, b.reshape(end, {count, 1}));
      const Value taken =
          b.index_select(result, dim, b.reshape(b.where(inside, index, 0), {count * longest}));
      result = b.where(placed_at(b, inside, dim, result.rank() + 1), b.reshape(taken, shape), filler);
    }
    std::vector<std::int64_t> order = dim_range(0, result.rank());
    std::rotate(order.begin() + dim + 1, order.begin() + dim + 2, order.end());
    result = b.permute(result, order);
  }
  return result;
}

Value pool_windows(GraphBuilder& b, const Value& x, const Pool& pool, const Value& filler) {
  return pool.adaptive_sizes.empty() ? windows_of(b, x, with_overhang(b, x, pool), filler)
                                     : adaptive_windows(b, x, pool.adaptive_sizes, filler);
}

Value reduce_windows(GraphBuilder& b, Primitive op, const Value& windows, bool keepdim = false) {
  return b.reduce(op, windows, dim_range(windows.rank() / 2 + 1, windows.rank()), keepdim);
}

Value lowest_of(DType dtype) { return is_float(dtype) ? -HUGE_VAL : finite_limits(dtype).first; }

// How many elements each of `count` windows along a dimension has.
Value elements_in_windows(GraphBuilder& b, const Pool& pool, int axis, const Size& size, const Size& count,
                          bool counts_padding) {
  if (!pool.adaptive_sizes.empty()) {
    if (const auto length = size.divide_exactly(count)) return *length;
    const auto [start, end] = adaptive_bounds(b, size, count);
    return b.sub(end, start);
  }
  const Sliding& sliding = pool.slidings[axis];
  const Size low = counts_padding ? 0 : sliding.before;
  const Size high = sliding.before + size + (counts_padding ? sliding.after : 0);
  if (low == 0 && b.always_at_most((count - 1) * sliding.stride + sliding.span(), high))
    return sliding.kernel;
  const Value start = b.mul(b.arange(count), sliding.stride);
  const auto taps_below = [&](const Size& edge) {
    const Value taps = b.sub(edge + (sliding.dilation - 1), start);
    return b.clamp(b.binary(Primitive::FloorDiv, taps, sliding.dilation), 0, sliding.kernel);
  };
  return b.sub(taps_below(high), taps_below(low));
}

}  // namespace

Value max_pool(GraphBuilder& b, const Value& x, const Pool& pool) {
  return channels_first(b,
                        reduce_windows(b, Primitive::Amax, pool_windows(b, x, pool, lowest_of(x.dtype()))));
}

Value max_pool_places(GraphBuilder& b, const Value& x, const Pool& pool, const Value& places) {
  constexpr std::int64_t kNowhere = std::int64_t{1} << 62;
  const Value values = pool_windows(b, b.as_stored(x), pool, lowest_of(x.dtype()));
  const Value where = pool_windows(b, places, pool, kNowhere);
  const Value is_best = b.binary(Primitive::Eq, values, reduce_windows(b, Primitive::Amax, values, true));
  // A NaN's place is negated, so that one minimum finds the last NaN or else the first maximum.
  const Value rank =
      b.where(b.unary(Primitive::IsNan, values), b.sub(-1, where), b.where(is_best, where, kNowhere));
  const Value least = reduce_windows(b, Primitive::Amin, rank);
  return channels_first(b, b.where(b.lt(least, 0), b.sub(-1, least), least));
}

Value sum_pool(GraphBuilder& b, const Value& x, const Pool& pool) {
  if (!is_float(x.dtype())) bad_input("{} must have a float dtype; cast it first", x.describe());
  return channels_first(b, reduce_windows(b, Primitive::Sum, pool_windows(b, x, pool, 0)));
}

Value average_pool(GraphBuilder& b, const Value& x, const Pool& pool, bool counts_padding) {
  const Value sums = sum_pool(b, x, pool);
  Value divisor = 1;
  for (int dim = 2; dim < x.rank(); ++dim) {
    const Value count =
        elements_in_windows(b, pool, dim - 2, x.shape()[dim], sums.shape()[dim], counts_padding);
    divisor = b.mul(divisor, count.is_number() ? count : placed_at(b, count, dim, x.rank()));
  }
  return b.div(sums, divisor);
}

}  // namespace autotune::codegen
