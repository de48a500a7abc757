// Convolutions and pools, as composites over `pad` and Window. Tensors are [batch, channels, places...].
//
// Each works with the channels last and permutes its result back, so that what it stores is in that order.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/graph/builder.h"

namespace autotune::codegen {

// How a window moves along one dimension.
struct Sliding {
  Size kernel = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Size before = 0;  // the padding
  Size after = 0;

  Size span() const { return (kernel - 1) * dilation + 1; }
  // Pads or crops by `total`, half at each end.
  void split_padding(const Size& total, bool odd_one_last);
  // Pads so that there is a window for each stride of a dimension of this size.
  void pad_to_keep(const Size& size, bool odd_one_last);
};
using Slidings = std::vector<Sliding>;  // one for each of the last dimensions

// Throws BadInput for numbers that no window has. Call it before computing with them.
void check_slidings(const Value& x, const Slidings& slidings);

// `weight` is [outputs, channels / groups, kernel...].
Value convolution(GraphBuilder& b, const Value& x, const Value& weight, const std::optional<Value>& bias,
                  const Slidings& slidings, std::int64_t groups);
// `weight` is [channels, outputs / groups, kernel...]. The padding crops the result, or extends it if
// negative.
Value transposed_convolution(GraphBuilder& b, const Value& x, const Value& weight,
                             const std::optional<Value>& bias, const Slidings& slidings, std::int64_t groups);
Value convolution_weight_gradient(GraphBuilder& b, const Value& x, const Value& gradient,
                                  const Slidings& slidings, std::int64_t groups);

struct Pool {
  Slidings slidings;
  bool ceil_mode = false;  // a last window may hang over the edge, unless it starts in the padding
  // If not empty, there are this many windows along each dimension instead, as even as can be.
  Shape adaptive_sizes;
};

Value max_pool(GraphBuilder& b, const Value& x, const Pool& pool);
// Of the elements of `places`, which broadcasts to `x`, the least at each maximum, or the greatest at a NaN.
Value max_pool_places(GraphBuilder& b, const Value& x, const Pool& pool, const Value& places);
Value sum_pool(GraphBuilder& b, const Value& x, const Pool& pool);
Value average_pool(GraphBuilder& b, const Value& x, const Pool& pool, bool counts_padding);

// What the two source files share.
Value channels_last(GraphBuilder& b, const Value& x);
Value channels_first(GraphBuilder& b, const Value& x);
// [batch, windows..., channels, kernel...]
Value windows_of(GraphBuilder& b, const Value& x, const Slidings& slidings, const Value& filler);

}  // namespace autotune::codegen
