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
using codegen::sizes_of;
using codegen::with_size;
using Axes = std::vector<std::int64_t>;

struct Results {
  Results(Value value) : values{std::move(value)} {}
  Results(std::vector<Value> list) : values(std::move(list)) {}
  std::vector<Value> values;
};

struct OpEntry {
  std::string_view name;  // as full_op_name() gives it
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
std::span<const OpEntry> quantised_ops();
std::span<const OpEntry> attention_ops();
std::span<const OpEntry> fused_ops();
std::span<const OpEntry> control_ops();
std::span<const OpEntry> selection_ops();
std::span<const OpEntry> random_ops();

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
// With the attributes of Conv.
Value convolve(Call& c, const Value& x, const Value& weight, const std::optional<Value>& bias);
// Turns round the first `lengths` elements along the axis. They broadcast over the other axes.
Value reversed_within(Call& c, const Value& x, int axis, const Value& lengths);
// Rotary embedding of the first 2 x `half` elements of each head of `x`, which has rank 4. The tables are
// [batch, length, half or more].
Value rotated(Call& c, const Value& x, bool heads_first, bool interleaved, const Size& half,
              const Value& cos_rows, const Value& sin_rows);
// Gather: the index takes the place of dimension `axis`, and a negative one counts from the end.
Value take(Call& c, const Value& x, int axis, const Value& index);

}  // namespace autotune::driver::onnx
