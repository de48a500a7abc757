// Ops that pick as many elements as their data says.
#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

Value flattened(Call& c, const Value& x) { return c.b.reshape(x, {element_count(x.shape())}); }

// Where the flags, which follow from the node's `input`, are true.
Value true_positions(Call& c, std::string_view what, std::size_t input, const Value& flags) {
  const Value ones = c.b.promote(flags, DType::I64);
  const Size count = c.count_from_data(what, {input}, c.b.reduce(Primitive::Sum, ones));
  // The others all go to one more element, which is then dropped.
  const Value rank = c.b.clamp(c.b.sub(c.b.scan(Primitive::Cumsum, ones, 0), 1), 0, count);
  const Value found = c.b.scatter(Primitive::Scatter, c.b.full({count + 1}, 0), 0,
                                  c.b.where(flags, rank, count), c.b.arange(flags.shape()[0]));
  return c.b.slice(found, 0, 0, count);
}

Results non_zero_op(Call& c) {
  const Value positions = true_positions(c, "count", 0, c.b.cast(flattened(c, c[0]), DType::Bool));
  Value rest = c.b.reshape(positions, {1, positions.shape()[0]});
  std::vector<Value> coordinates;
  for (int dim = c[0].rank() - 1; dim > 0; --dim) {
    const Size size = max(c[0].shape()[dim], 1);
    coordinates.insert(coordinates.begin(), c.b.binary(Primitive::Remainder, rest, size));
    rest = c.b.binary(Primitive::FloorDiv, rest, size);
  }
  coordinates.insert(coordinates.begin(), rest);
  return c.b.cat(std::move(coordinates));
}

Results compress_op(Call& c) {
  require_rank(c[1], 1, 1);
  const Value x = c.has("axis") ? c[0] : flattened(c, c[0]);
  const int axis = resolve_axis(x, c.integer("axis", 0));
  const Size& size = x.shape()[axis];
  const Value flags = c.b.cast(c.b.slice(c[1], 0, 0, size), DType::Bool);
  return c.b.index_select(x, axis, true_positions(c, "count within " + size.str(), 1, flags));
}

Results unique_op(Call& c) {
  if (c.has("axis")) require_rank(c[0], 1, 1);
  const Value x = flattened(c, c[0]), order = c.b.argsort(x, 0, false), sorted = c.b.gather(x, 0, order);
  const Size length = x.shape()[0];
  const Value places = c.b.arange(length),
              before = c.b.gather(sorted, 0, c.b.clamp(c.b.sub(places, 1), 0, {}));
  const Value is_first = c.b.binary(Primitive::Or, c.b.binary(Primitive::Eq, places, 0),
                                    c.b.binary(Primitive::Ne, sorted, before));
  const Value starts = true_positions(c, "distinct count", 0, is_first);
  const Size count = starts.shape()[0];
  const Value ends = c.b.slice(c.b.cat({starts, c.b.full({1}, length)}), 0, 1, count + 1);
  Value firsts = c.b.gather(order, 0, starts), counts = c.b.sub(ends, starts);
  Value groups = c.b.sub(c.b.scan(Primitive::Cumsum, c.b.promote(is_first, DType::I64), 0), 1);
  if (!c.flag("sorted", true)) {
    const Value as_met = c.b.argsort(firsts, 0, false);
    groups = c.b.gather(c.b.argsort(as_met, 0, false), 0, groups);
    for (Value* list : {&firsts, &counts}) *list = c.b.gather(*list, 0, as_met);
  }
  return std::vector{c.b.gather(x, 0, firsts), firsts,
                     c.b.scatter(Primitive::Scatter, places, 0, order, groups), counts};
}

constexpr OpEntry kSelectionOps[] = {
    {"NonZero", 1, non_zero_op},
    {"Compress", 2, compress_op},
    {"Unique", 1, unique_op},
};

}  // namespace

std::span<const OpEntry> selection_ops() { return kSelectionOps; }

}  // namespace autotune::driver::onnx
