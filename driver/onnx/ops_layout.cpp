// Ops that move elements, and those that make constants and shapes.
#include <algorithm>
#include <cmath>

#include "codegen/graph/limits.h"
#include "driver/onnx/ops.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

Shape required_sizes(Call& c, std::string_view attribute, std::size_t input) {
  const auto sizes = c.sizes_from(attribute, input);
  if (!sizes) bad_input("'{}' is missing", attribute);
  return *sizes;
}

Results reshape_op(Call& c) {
  Shape shape = required_sizes(c, "shape", 1);
  const bool zero_copies = !c.flag("allowzero");
  for (int i = 0; i < shape.size(); ++i) {
    if (!zero_copies || shape[i] != 0) continue;
    if (i >= c[0].rank())
      bad_input("the 0 in {} copies a size that {} lacks", shape_text(shape), c[0].describe());
    shape[i] = c[0].shape()[i];
  }
  return c.b.reshape(c[0], shape);
}

Results flatten_op(Call& c) {
  const std::int64_t axis = c.integer("axis", 1);
  return flatten_at(c, c[0], axis == c[0].rank() ? c[0].rank() : resolve_axis(c[0], axis));
}

Results squeeze_op(Call& c) {
  const Value& x = c[0];
  const Axes axes = c.integers_from("axes", 1).value_or(Axes{});
  Shape shape;
  for (int dim = 0; dim < x.rank(); ++dim) {
    const Size& size = x.shape()[dim];
    const bool listed =
        std::ranges::any_of(axes, [&](std::int64_t axis) { return resolve_axis(x, axis) == dim; });
    if (listed && !c.b.are_equal(size, 1)) bad_input("dim {} of {} is not of size 1", dim, x.describe());
    if (axes.empty() && !size.constant() && size.lower() <= 1) {
      bad_input("with no axes, the rank of the result depends on {} in {}", size.str(), x.describe());
    }
    if (axes.empty() ? size != 1 : !listed) shape.push_back(size);
  }
  return c.b.reshape(x, shape);
}

Results unsqueeze_op(Call& c) {
  auto axes = c.integers_from("axes", 1);
  if (!axes) bad_input("'axes' is missing");
  const std::int64_t rank = c[0].rank() + std::ssize(*axes);
  for (std::int64_t& axis : *axes) {
    if (axis < -rank || axis >= rank)
      bad_input("axis {} is out of range for a result of rank {}", axis, rank);
    if (axis < 0) axis += rank;
  }
  std::ranges::sort(*axes);
  if (std::ranges::adjacent_find(*axes) != axes->end()) bad_input("an axis is listed twice");
  Shape shape = c[0].shape();
  for (const std::int64_t axis : *axes) shape.insert(shape.begin() + axis, 1);
  return c.b.reshape(c[0], shape);
}

Results transpose_op(Call& c) {
  Axes reversed = dim_range(0, c[0].rank());
  std::ranges::reverse(reversed);
  return c.b.permute(c[0], c.has("perm") ? c.at("perm").integers : reversed);
}

Results split_op(Call& c) {
  const int axis = resolve_axis(c[0], c.integer("axis", 0));
  const Size& size = c[0].shape()[axis];
  const auto count = static_cast<std::int64_t>(c.output_count());
  if (c.integer("num_outputs", count) != count) bad_input("'num_outputs' differs from the number of outputs");
  const auto lengths = c.sizes_from("split", 1);
  if (lengths && lengths->size() != count)
    bad_input("{} does not have a size for each output", shape_text(*lengths));
  std::vector<Value> parts;
  Size begin = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const Size end = begin + (lengths ? (*lengths)[i] : floor_div(size + (count - 1), count));
    if (lengths && ((*lengths)[i].upper() < 0 || (i + 1 == count && !c.b.are_equal(size, end)))) {
      bad_input("the sizes {} do not make up dim {} of {}", shape_text(*lengths), axis, c[0].describe());
    }
    parts.push_back(c.b.slice(c[0], axis, begin, end));
    begin = end;
  }
  return parts;
}

// Going backwards from before the first element, Python takes nothing and ONNX takes that element.
Size backward_start(Call& c, const Size& start, const Size& size) {
  if (start.upper() < -size.upper()) return 0;
  const Size first = 0 - max(size, 1);
  return start.lower() >= -1 || !c.b.has_mends() || c.b.always_at_most(first, start) ? start
                                                                                     : max(start, first);
}

Results slice_op(Call& c) {
  const Shape starts = required_sizes(c, "starts", 1), ends = required_sizes(c, "ends", 2);
  const Axes axes = c.integers_from("axes", 3).value_or(dim_range(0, std::ssize(starts)));
  const Axes steps = c.has_input(4) ? c.known_integers(4) : Axes(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    bad_input("starts, ends, axes and steps differ in length");
  }
  Value result = c[0];
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const Size& size = c[0].shape()[resolve_axis(c[0], axes[i])];
    if (c.note_slice(ends[i], size) && steps[i] == 1 && starts[i].lower() >= 0 &&
        c.b.always_at_most(starts[i], ends[i])) {
      result = c.b.index_select(result, axes[i], c.b.add(c.b.arange(ends[i] - starts[i]), starts[i]));
      continue;
    }
    result = c.b.slice(result, axes[i], steps[i] < 0 ? backward_start(c, starts[i], size) : starts[i],
                       ends[i], steps[i]);
  }
  return result;
}

Results expand_op(Call& c) {
  const Value like = c.b.full(c.known_sizes(1), false);
  return c.b.expand(c[0], c.b.common_shape(std::vector{c[0], like}));
}

Results tile_op(Call& c) {
  const Shape repeats = c.known_sizes(1);
  if (repeats.size() != c[0].rank())
    bad_input("{} does not fit the rank of {}", shape_text(repeats), c[0].describe());
  Value result = c[0];
  for (int dim = 0; dim < repeats.size(); ++dim) {
    if (repeats[dim].lower() < 0) bad_input("the repeats {} must not be negative", shape_text(repeats));
    Shape tiled = result.shape(), spread = tiled;
    tiled[dim] = tiled[dim] * repeats[dim];
    spread.insert(spread.begin() + dim, 1);
    result = c.b.reshape(result, spread);
    spread[dim] = repeats[dim];
    result = c.b.reshape(c.b.expand(result, spread), tiled);
  }
  return result;
}

// Pads one dimension from the tensor's own elements: by slices where they suffice, else by an index.
Value pad_from_itself(Call& c, const Value& whole, int axis, const Size& before, const Size& after,
                      const std::string& mode) {
  Value x = c.b.slice(whole, axis, 0 - min(before, 0), whole.shape()[axis] + min(after, 0));
  const Size size = x.shape()[axis], head = max(before, 0), tail = max(after, 0);
  if (head == 0 && tail == 0) return x;
  if (!c.b.always_at_most(1, size))
    bad_input("dim {} of {} has no elements to pad with", axis, whole.describe());
  if (mode == "edge" || size == 1) {
    const auto repeat = [&](const Size& at, const Size& times) {
      Shape shape = x.shape();
      shape[axis] = times;
      return c.b.expand(c.b.slice(x, axis, at, at + 1), shape);
    };
    return c.b.cat({repeat(0, head), x, repeat(size - 1, tail)}, axis);
  }
  const bool reflects = mode == "reflect";
  if (c.b.always_at_most(max(head, tail), reflects ? size - 1 : size)) {
    if (!reflects)
      return c.b.cat({c.b.slice(x, axis, size - head, size), x, c.b.slice(x, axis, 0, tail)}, axis);
    const Value mirror = c.b.slice(x, axis, {}, {}, -1);
    return c.b.cat(
        {c.b.slice(mirror, axis, size - 1 - head, size - 1), x, c.b.slice(mirror, axis, 1, tail + 1)}, axis);
  }
  const Size period = reflects ? max(2 * size - 2, 1) : size;
  const Value phase = c.b.binary(Primitive::Remainder, c.b.sub(c.b.arange(head + size + tail), head), period);
  return c.b.index_select(x, axis,
                          reflects ? c.b.binary(Primitive::Minimum, phase, c.b.sub(period, phase)) : phase);
}

// A crop on one side may reach into the padding of the other.
Value pad_with_number(Call& c, const Value& x, int axis, const Size& before, const Size& after,
                      const Value& filler) {
  const auto amounts = [&](const Size& first, const Size& second) {
    Shape list(2 * (x.rank() - 1 - axis), 0);
    list.insert(list.end(), {first, second});
    return list;
  };
  return c.b.pad(c.b.pad(x, amounts(max(before, 0), max(after, 0)), filler),
                 amounts(min(before, 0), min(after, 0)));
}

Results pad_op(Call& c) {
  const Value& x = c[0];
  const Shape pads = required_sizes(c, c.opset < 2 ? "paddings" : "pads", 1);
  const Axes axes = c.has_input(3) ? c.known_integers(3) : dim_range(0, x.rank());
  if (pads.size() != 2 * axes.size())
    bad_input("{} does not have two amounts for each axis", shape_text(pads));
  const std::string mode = c.text("mode", "constant");
  if (mode != "constant" && mode != "edge" && mode != "reflect" && mode != "wrap") {
    bad_input("mode={} is not supported", quote_name(mode));
  }
  const Value filler = c.has_input(2) ? c.b.reshape(c[2], {}) : Value(c.real("value", 0));
  Value result = x;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = resolve_axis(x, axes[i]);
    const Size &before = pads[i], &after = pads[axes.size() + i];
    result = mode == "constant" ? pad_with_number(c, result, axis, before, after, filler)
                                : pad_from_itself(c, result, axis, before, after, mode);
  }
  return result;
}

std::int64_t block_size_of(Call& c) {
  require_rank(c[0], 4, 4);
  if (c.integer("blocksize") < 1) bad_input("'blocksize' must be positive");
  return c.integer("blocksize");
}

Results depth_to_space_op(Call& c) {
  const Size block = block_size_of(c);
  const Shape& s = c[0].shape();
  const Size depth = floor_div(s[1], block * block);
  const std::string mode = c.text("mode", "DCR");
  if (mode != "DCR" && mode != "CRD") bad_input("mode={} is not supported", quote_name(mode));
  const Value moved =
      mode == "DCR"
          ? c.b.permute(c.b.reshape(c[0], {s[0], block, block, depth, s[2], s[3]}), {0, 3, 4, 1, 5, 2})
          : c.b.permute(c.b.reshape(c[0], {s[0], depth, block, block, s[2], s[3]}), {0, 1, 4, 2, 5, 3});
  return c.b.reshape(moved, {s[0], depth, s[2] * block, s[3] * block});
}

Results space_to_depth_op(Call& c) {
  const Size block = block_size_of(c);
  const Shape& s = c[0].shape();
  const Size height = floor_div(s[2], block), width = floor_div(s[3], block);
  const Value moved =
      c.b.permute(c.b.reshape(c[0], {s[0], s[1], height, block, width, block}), {0, 3, 5, 1, 2, 4});
  return c.b.reshape(moved, {s[0], s[1] * block * block, height, width});
}

Results shape_op(Call& c) {
  const std::int64_t rank = c[0].rank();
  const auto bound = [&](std::int64_t at) {
    return std::clamp<std::int64_t>(at < 0 ? at + rank : at, 0, rank);
  };
  std::vector<Value> sizes{c.b.full({0}, 0)};
  for (const std::int64_t dim : dim_range(bound(c.integer("start", 0)), bound(c.integer("end", rank)))) {
    sizes.push_back(c.b.full({1}, c[0].shape()[dim]));
  }
  return c.b.cat(sizes);
}

template <typename Element, typename Source>
Value embed_list(Call& c, DType dtype, const std::vector<Source>& source, bool is_scalar) {
  const std::vector<Element> elements(source.begin(), source.end());
  const auto* begin = reinterpret_cast<const std::byte*>(elements.data());
  Tensor tensor{dtype, {}, {begin, begin + elements.size() * sizeof(Element)}};
  if (!is_scalar) tensor.shape = {std::ssize(elements)};
  return c.embed({std::make_shared<const Tensor>(std::move(tensor))});
}

const StoredTensor& tensor_attribute(Call& c) {
  if (!c.at("value").tensor) bad_input("the attribute 'value' must be a tensor");
  return *c.at("value").tensor;
}

Results constant_op(Call& c) {
  for (const std::string_view key : {"value_int", "value_ints"}) {
    if (c.has(key)) return embed_list<std::int64_t>(c, DType::I64, c.at(key).integers, !key.ends_with('s'));
  }
  for (const std::string_view key : {"value_float", "value_floats"}) {
    if (c.has(key)) return embed_list<float>(c, DType::F32, c.at(key).reals, !key.ends_with('s'));
  }
  if (!c.has("value")) c.refuse_unread();
  return c.embed(tensor_attribute(c));
}

Results constant_of_shape_op(Call& c) {
  if (!c.has("value")) return c.b.full(c.known_sizes(0), 0.0);
  if (tensor_attribute(c).get()->count() != 1) bad_input("the attribute 'value' must hold one number");
  return c.b.expand(c.b.reshape(c.embed(tensor_attribute(c)), {}), c.b.full(c.known_sizes(0), false).shape());
}

// Floats may be anything, so only the count is left open.
Value range_of_data(Call& c) {
  const Value start = c.b.reshape(c[0], {}), delta = c.b.reshape(c[2], {});
  const auto wide = [&](std::size_t i) { return c.b.promote(c.b.reshape(c[i], {}), DType::F64); };
  const Value steps = c.b.unary(Primitive::Ceil, c.b.div(c.b.sub(wide(1), wide(0)), wide(2)));
  const Value counted = c.b.where(c.b.lt(steps, INT32_MAX), c.b.clamp(steps, 0, {}), -1);
  const Size count = c.count_from_data("length of the range", {0, 1, 2}, c.b.cast(counted, DType::I64));
  if (count == -1) bad_input("the range has no end, or is too long");
  return c.b.add(c.b.mul(c.b.promote(c.b.arange(count), start.dtype()), delta), start);
}

Results range_op(Call& c) {
  if (is_float(c[0].dtype()) &&
      (c.may_wait_for(0) || c.may_wait_for(2) || (!c.size_behind(c[1]) && c.may_wait_for(1))))
    return range_of_data(c);
  const auto start = c.known_number(0), delta = c.known_number(2);
  const DType dtype = c[0].dtype();
  if (const auto length = c.size_behind(c[1]);
      is_float(dtype) && length && !length->constant() && start.real == 0 && delta.real == 1)
    return c.b.promote(c.b.arange(*length), dtype);
  const auto limit = c.known_number(1);
  if (is_float(dtype)) {
    const double count = std::ceil((limit.real - start.real) / delta.real);
    if (!(count <= codegen::kMaxTensorBytes)) bad_input("the range has no end, or is too long");
    const Value steps = c.b.promote(c.b.arange(static_cast<std::int64_t>(std::max(count, 0.0))), dtype);
    return c.b.add(c.b.mul(steps, delta.real), start.real);
  }
  Value values = c.b.arange(max(0 - floor_div(start.integer - limit.integer, delta.integer), 0));
  if (delta.integer != 1) values = c.b.mul(values, delta.integer);
  return c.b.promote(start.integer == 0 ? values : c.b.add(values, start.integer), dtype);
}

constexpr OpEntry kLayoutOps[] = {
    {"Reshape", 2, reshape_op},
    {"Flatten", 1, flatten_op},
    {"Squeeze", 2, squeeze_op},
    {"Unsqueeze", 2, unsqueeze_op},
    {"Transpose", 1, transpose_op},
    {"Concat", kAnyNumber, [](Call& c) -> Results { return c.b.cat(c.inputs(), c.integer("axis", 1)); }},
    {"Split", 2, split_op},
    {"Slice", 5, slice_op},
    {"Expand", 2, expand_op},
    {"Tile", 2, tile_op},
    {"Pad", 4, pad_op},
    {"DepthToSpace", 1, depth_to_space_op},
    {"SpaceToDepth", 1, space_to_depth_op},
    {"Shape", 1, shape_op},
    {"Size", 1, [](Call& c) -> Results { return c.b.full({}, element_count(c[0].shape())); }},
    {"Constant", 0, constant_op},
    {"ConstantOfShape", 1, constant_of_shape_op},
    {"Range", 3, range_op},
};

}  // namespace

std::span<const OpEntry> layout_ops() { return kLayoutOps; }

}  // namespace autotune::driver::onnx
