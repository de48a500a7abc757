// Windows, and the convolutions made of them.

#include <algorithm>

#include "codegen/graph/limits.h"
#include "codegen/graph/windows.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

using DimOrder = std::vector<std::int64_t>;

// A transposed convolution writes out a sum of up to this many shifted copies along a dimension.
constexpr std::int64_t kMostWrittenOverlaps = 8;

template <typename List>
List chained(std::initializer_list<List> lists) {
  List all;
  for (const List& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Value pad_dim(GraphBuilder& b, const Value& x, int dim, const Size& before, const Size& after,
              const Value& filler = 0) {
  Shape amounts(2 * static_cast<std::size_t>(x.rank() - 1 - dim), 0);
  amounts.insert(amounts.end(), {before, after});
  return b.pad(x, amounts, filler);
}

Size group_size(const Value& x, int dim, std::int64_t groups) {
  const auto size = groups < 1 ? std::nullopt : x.shape()[dim].divide_exactly(groups);
  if (!size) bad_input("{} groups do not divide dim {} of {}", groups, dim, x.describe());
  return *size;
}

void check_operands(const Value& x, const Value& other, const Slidings& slidings) {
  check_slidings(x, slidings);
  if (other.rank() != x.rank() || other.dtype() != x.dtype())
    bad_input("{} and {} must have the same rank and dtype", x.describe(), other.describe());
}

// `result` has its channels last.
Value with_bias(GraphBuilder& b, const Value& result, const std::optional<Value>& bias) {
  if (!bias) return channels_first(b, result);
  if (bias->shape() != Shape{result.shape().back()})
    bad_input("the bias {} must have the shape [{}]", bias->describe(), result.shape().back().str());
  return channels_first(b, b.add(result, b.promote(*bias, result.dtype())));
}

// From [batch, windows..., channels, kernel...] to [groups, batch x windows, kernel x channels / groups].
Value as_patch_rows(GraphBuilder& b, const Value& windows, std::int64_t groups) {
  const int n = windows.rank() / 2 - 1;
  const Shape places = sizes_of(windows, 0, n + 1), kernel = sizes_of(windows, n + 2, 2 * n + 2);
  const Size channels = *windows.shape()[n + 1].divide_exactly(groups);
  const Value grouped = b.reshape(windows, chained({places, Shape{groups, channels}, kernel}));
  const DimOrder order = chained({{n + 1}, dim_range(0, n + 1), dim_range(n + 3, 2 * n + 3), {n + 2}});
  return b.reshape(b.permute(grouped, order),
                   {groups, element_count(places), element_count(kernel) * channels});
}

// From [batch, channels, places...] to [groups, batch x places, channels / groups].
Value as_place_rows(GraphBuilder& b, const Value& x, std::int64_t groups) {
  const Size rows = element_count(with_size(x.shape(), 1, 1));
  return b.transpose(b.reshape(channels_last(b, x), {rows, groups, group_size(x, 1, groups)}), 0, 1);
}

// Each output reads one channel, so there is no product to tile.
Value depthwise_sums(GraphBuilder& b, const Value& windows, const Value& weight) {
  const int n = weight.rank() - 2;
  const Size channels = windows.shape()[n + 1], copies = *weight.shape()[0].divide_exactly(channels);
  const Shape kernel = sizes_of(weight, 2, n + 2), places = sizes_of(windows, 0, n + 1);
  const Value taps = b.permute(windows, chained({dim_range(0, n + 1), dim_range(n + 2, 2 * n + 2), {n + 1}}));
  const Value factors = b.permute(b.as_stored(weight), chained({dim_range(2, n + 2), {0, 1}}));
  const Value terms = b.mul(b.reshape(taps, chained({places, kernel, Shape{channels, 1}})),
                            b.reshape(factors, chained({kernel, Shape{channels, copies}})));
  const Value sums = b.wrapping_sum(terms, dim_range(n + 1, 2 * n + 1));
  return b.reshape(sums, chained({places, Shape{weight.shape()[0]}}));
}

// Dimension `dim` has the input's places, and the next the kernel's. They become one of the result's.
Value overlap_and_add(GraphBuilder& b, Value parts, int dim, const Sliding& sliding) {
  const Shape outer = sizes_of(parts, 0, dim), inner = sizes_of(parts, dim + 2, parts.rank());
  const Size length = parts.shape()[dim];
  const auto shaped = [&](const Value& x, const Shape& middle) {
    return b.reshape(x, chained({outer, middle, inner}));
  };
  const Size overlaps = floor_div(sliding.span() + (sliding.stride - 1), sliding.stride),
             steps = length + overlaps - 1;
  const Size spread = sliding.kernel * sliding.dilation;
  parts = pad_dim(b, shaped(parts, {length, sliding.kernel, 1}), dim + 2, 0, sliding.dilation - 1);
  parts = pad_dim(b, shaped(parts, {length, spread}), dim + 1, 0, overlaps * sliding.stride - spread);
  std::optional<Value> total;
  if (overlaps.constant().value_or(INT64_MAX) <= kMostWrittenOverlaps) {
    for (std::int64_t shift = 0; shift < overlaps.upper(); ++shift) {
      const Value part = b.slice(parts, dim + 1, shift * sliding.stride, (shift + 1) * sliding.stride);
      const Value moved = pad_dim(b, part, dim, shift, overlaps - 1 - shift);
      total = total ? b.add(*total, moved) : moved;
    }
  } else {
    const Value padded = pad_dim(b, parts, dim, overlaps - 1, overlaps - 1), shift = b.arange(overlaps);
    const Value place = b.sub(b.add(b.reshape(b.arange(steps), {steps, 1}), overlaps - 1), shift);
    const Value picked = b.index_select(shaped(padded, {padded.shape()[dim] * overlaps, sliding.stride}), dim,
                                        b.reshape(b.add(b.mul(place, overlaps), shift), {steps * overlaps}));
    total = b.wrapping_sum(shaped(picked, {steps, overlaps, sliding.stride}), dim_range(dim + 1, dim + 2));
  }
  const Size whole = steps * sliding.stride;
  const Size end = (length - 1) * sliding.stride + sliding.span() - sliding.after;
  if (!b.fits_in(sliding.before + 1, end)) bad_input("the padding crops the whole result");
  // Extending comes first, since the crop may start past what was computed.
  return pad_dim(b, pad_dim(b, shaped(*total, {whole}), dim, 0, end - whole), dim, 0 - sliding.before, 0);
}

}  // namespace

void Sliding::split_padding(const Size& total, bool odd_one_last) {
  before = floor_div(total + (odd_one_last ? 0 : 1), 2);
  after = total - before;
}

void Sliding::pad_to_keep(const Size& size, bool odd_one_last) {
  split_padding(max(floor_div(size - 1, stride) * stride + span() - size, 0), odd_one_last);
}

void check_slidings(const Value& x, const Slidings& slidings) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 24;
  if (slidings.empty() || x.rank() != std::ssize(slidings) + 2) {
    bad_input("{} must have a batch, channels and {} more dimensions", x.describe(),
              std::max<std::size_t>(slidings.size(), 1));
  }
  for (const Sliding& sliding : slidings) {
    for (const auto& [name, value] : {std::pair<const char*, Size>{"stride", sliding.stride},
                                      {"dilation", sliding.dilation},
                                      {"kernel's size", sliding.kernel}}) {
      if (value.lower() < 1 || value.lower() > kLargest)
        bad_input("the {} is {}, but it must be from 1 to 2^24", name, value.str());
    }
  }
}

Value channels_last(GraphBuilder& b, const Value& x) {
  return b.permute(x, chained({{0}, dim_range(2, x.rank()), {1}}));
}

Value channels_first(GraphBuilder& b, const Value& x) {
  return b.permute(x, chained({{0, x.rank() - 1}, dim_range(1, x.rank() - 1)}));
}

Value windows_of(GraphBuilder& b, const Value& x, const Slidings& slidings, const Value& filler) {
  check_slidings(x, slidings);
  Value result = channels_last(b, x);
  for (int dim = 1; const Sliding& sliding : slidings) {
    const Size padded = x.shape()[dim + 1] + sliding.before + sliding.after;
    if (!b.fits_in(sliding.span(), padded)) {
      bad_input("a window of {} {} larger than dim {} of {}, which is {} with its padding",
                sliding.span().str(), padded.constant() ? "is" : "can be", dim + 1, x.describe(),
                padded.str());
    }
    result = pad_dim(b, result, dim++, sliding.before, sliding.after, filler);
  }
  for (int dim = 1; const Sliding& sliding : slidings)
    result = b.window(result, dim++, sliding.kernel, sliding.stride, sliding.dilation);
  return result;
}

Value convolution(GraphBuilder& b, const Value& x, const Value& weight, const std::optional<Value>& bias,
                  const Slidings& slidings, std::int64_t groups) {
  check_operands(x, weight, slidings);
  const Size channels = group_size(x, 1, groups), outputs = group_size(weight, 0, groups);
  if (channels != weight.shape()[1]) {
    bad_input("{} has {} channels in each of {} groups, but {} is for {}", x.describe(), channels.str(),
              groups, weight.describe(), weight.shape()[1].str());
  }
  const Value windows = windows_of(b, b.as_stored(x), slidings, 0);
  if (channels == 1 && groups > 1) return with_bias(b, depthwise_sums(b, windows, weight), bias);

  const Value rows = as_patch_rows(b, windows, groups);
  const Value filters = b.reshape(channels_last(b, weight), {groups, outputs, rows.shape()[2]});
  const Value product = b.transpose(b.matmul(rows, b.transpose(filters, 1, 2)), 0, 1);
  const Shape shape = with_size(sizes_of(windows, 0, x.rank()), x.rank() - 1, weight.shape()[0]);
  // The product has its groups first. What is stored is the sum with a bias, which has them last.
  const auto zeros = groups > 1 ? std::optional(b.full({shape.back()}, 0, x.dtype())) : std::nullopt;
  return with_bias(b, b.reshape(product, shape), bias ? bias : zeros);
}

Value transposed_convolution(GraphBuilder& b, const Value& x, const Value& weight,
                             const std::optional<Value>& bias, const Slidings& slidings,
                             std::int64_t groups) {
  check_operands(x, weight, slidings);
  if (x.shape()[1] != weight.shape()[0])
    bad_input("{} does not have the channels that {} is for", x.describe(), weight.describe());
  const int n = x.rank() - 2;
  const Size channels = group_size(x, 1, groups), outputs = weight.shape()[1];
  const Shape kernel = sizes_of(weight, 2, n + 2);

  if (std::ranges::all_of(slidings, [](const Sliding& sliding) { return sliding.stride == 1; })) {
    // It is a convolution with the kernel turned round.
    Value turned = b.transpose(b.reshape(weight, chained({Shape{groups, channels, outputs}, kernel})), 1, 2);
    Slidings inverse = slidings;
    for (int dim = 3; Sliding & sliding : inverse) {
      turned = b.slice(turned, dim++, {}, {}, -1);
      for (Size* padding : {&sliding.before, &sliding.after}) *padding = sliding.span() - 1 - *padding;
    }
    turned = b.reshape(turned, chained({Shape{outputs * groups, channels}, kernel}));
    return convolution(b, x, turned, bias, inverse, groups);
  }

  const Value filters =
      b.reshape(channels_last(b, weight), {groups, channels, element_count(kernel) * outputs});
  const Shape shape = chained({Shape{groups, x.shape()[0]}, sizes_of(x, 2, n + 2), kernel, Shape{outputs}});
  DimOrder order{1};
  for (int dim = 2; dim < n + 2; ++dim) order.insert(order.end(), {dim, dim + n});
  order.insert(order.end(), {0, 2 * n + 2});
  Value result = b.permute(b.reshape(b.matmul(as_place_rows(b, x, groups), filters), shape), order);
  for (int dim = 1; const Sliding& sliding : slidings) result = overlap_and_add(b, result, dim++, sliding);
  return with_bias(b, b.reshape(result, chained({sizes_of(result, 0, n + 1), Shape{outputs * groups}})),
                   bias);
}

Value convolution_weight_gradient(GraphBuilder& b, const Value& x, const Value& gradient,
                                  const Slidings& slidings, std::int64_t groups) {
  check_operands(x, gradient, slidings);
  const Size channels = group_size(x, 1, groups);
  const Value windows = windows_of(b, b.as_stored(x), slidings, 0);
  const Shape places = sizes_of(windows, 0, x.rank() - 1);
  if (sizes_of(channels_last(b, gradient), 0, x.rank() - 1) != places)
    bad_input("{} is not the gradient of a convolution of {}", gradient.describe(), x.describe());
  const Value product =
      b.matmul(b.transpose(as_patch_rows(b, windows, groups), 1, 2), as_place_rows(b, gradient, groups));
  const Shape kernel = sizes_of(windows, x.rank(), windows.rank());
  return channels_first(b, b.reshape(b.transpose(product, 1, 2),
                                     chained({Shape{gradient.shape()[1]}, kernel, Shape{channels}})));
}

}  // namespace autotune::codegen
