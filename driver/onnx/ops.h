// The translations of ONNX's ops, by family, and what they share.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "driver/onnx/translator.h"
#include "runtime/base/error.h"

namespace autotune::driver::onnx {

using codegen::dim_range;
using codegen::Primitive;
using codegen::with_size;
using Axes = std::vector<std::int64_t>;

struct Results {
  Results(Value value) : values{std::move(value)} {}
  Results(std::vector<Value> list) : values(std::move(list)) {}
  std::vector<Value> values;
};

struct OpEntry {
  std::string_view name;
  int most_inputs;
  Results (*translate)(Call&);
};

constexpr int kAnyNumber = 1 << 30;

std::span<const OpEntry> pointwise_ops();
std::span<const OpEntry> reduction_ops();
std::span<const OpEntry> layout_ops();
std::span<const OpEntry> indexing_ops();
std::span<const OpEntry> product_ops();
std::span<const OpEntry> normalisation_ops();
std::span<const OpEntry> window_ops();
std::span<const OpEntry> sampling_ops();
std::span<const OpEntry> line_ops();
std::span<const OpEntry> recurrent_ops();
std::span<const OpEntry> signal_ops();

Results attention_op(Call& c);

// The sizes of dimensions [begin, end).
Shape sizes_of(const Value& x, int begin, int end);
// The dimension of `x` that `axis` means. Unlike PyTorch, ONNX gives a tensor of rank 0 none.
int resolve_axis(const Value& x, std::int64_t axis);
void require_rank(const Value& x, int least, int most);
// Reshapes a value of rank 1 so that it broadcasts along `axis` of a tensor of `rank`.
Value along_axis(Call& c, const Value& vector, int axis, int rank);
// `x` as a matrix, split before `axis`.
Value flatten_at(Call& c, const Value& x, int axis);
// An index in which a negative number counts from the end, as an i64 that counts from the front.
Value from_front(Call& c, const Value& index, const Size& size);
// The last dimension of `index` holds coordinates in `sizes`. Their row-major offset, or -1 if one is
// outside.
Value offset_of_coordinates(Call& c, const Value& index, const Shape& sizes);
// An integer input less its zero point, if that input is given, as i32. One of rank 1 lies along `axis`.
Value centred_integers(Call& c, std::size_t input, std::size_t zero_point, int axis);
// Rounds a real number of steps, and adds the zero point, whose type it takes.
Value requantised(Call& c, const Value& steps, const Value& zero_point);
// Turns round the first `lengths` elements along the axis. They broadcast over the other axes.
Value reversed_within(Call& c, const Value& x, int axis, const Value& lengths);
// Gather: the index takes the place of dimension `axis`, and a negative one counts from the end.
Value take(Call& c, const Value& x, int axis, const Value& index);

}  // namespace autotune::driver::onnx
