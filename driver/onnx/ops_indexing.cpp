// Gathers, masks made from positions, and rotary embeddings.
#include <algorithm>
#include <cmath>

#include "codegen/graph/limits.h"
#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

Results gather_elements_op(Call& c) {
  const int axis = resolve_axis(c[0], c.integer("axis", 0));
  return c.b.gather(c[0], axis, from_front(c, c[1], c[0].shape()[axis]));
}

Results gather_nd_op(Call& c) {
  const Value &x = c[0], &index = c[1];
  require_rank(index, 1, kAnyNumber);
  const std::int64_t batch = c.integer("batch_dims", 0), depth = index.shape().back().constant().value_or(0);
  if (batch < 0 || batch >= index.rank() || depth < 1 || batch + depth > x.rank() ||
      sizes_of(x, 0, batch) != sizes_of(index, 0, batch)) {
    bad_input("{} cannot index {} with batch_dims={}", index.describe(), x.describe(), batch);
  }
  const Value offset = offset_of_coordinates(c, index, sizes_of(x, batch, batch + depth));
  const Shape tail = sizes_of(x, batch + depth, x.rank());
  const Size batches = element_count(sizes_of(x, 0, batch)), width = element_count(tail);
  const Size picks = element_count(sizes_of(index, batch, index.rank() - 1));
  const Value table = c.b.reshape(x, {batches, element_count(sizes_of(x, batch, batch + depth)), width});
  const Value rows =
      c.b.gather(table, 1, c.b.expand(c.b.reshape(offset, {batches, picks, 1}), {batches, picks, width}));
  Shape shape = sizes_of(index, 0, index.rank() - 1);
  shape.insert(shape.end(), tail.begin(), tail.end());
  return c.b.reshape(rows, shape);
}

Results one_hot_op(Call& c) {
  const auto known = c.known_number(1);
  if (!(std::abs(known.real) <= codegen::kMaxTensorBytes)) bad_input("the depth {} is too large", known.real);
  const Size depth = is_float(c[1].dtype()) ? static_cast<std::int64_t>(known.real) : known.integer;
  Shape shape = c[0].shape();
  shape.push_back(1);
  const int axis = resolve_axis(c.b.reshape(c[0], shape), c.integer("axis", -1));
  std::rotate(shape.begin() + axis, shape.end() - 1, shape.end());
  const Value index = c.b.reshape(from_front(c, c.b.cast(c[0], DType::I64), depth), shape);
  const Value hot = c.b.binary(Primitive::Eq, index, along_axis(c, c.b.arange(depth), axis, index.rank()));
  const Value values = c.b.reshape(c[2], {2});
  return c.b.where(hot, take(c, values, 0, 1), take(c, values, 0, 0));
}

// Column minus row, over the last two dimensions.
Value diagonal_numbers(Call& c, const Value& x) {
  const Value rows = along_axis(c, c.b.arange(x.shape().end()[-2]), 0, 2);
  return c.b.sub(c.b.arange(x.shape().back()), rows);
}

Results trilu_op(Call& c) {
  require_rank(c[0], 2, kAnyNumber);
  const Value diagonal = diagonal_numbers(c, c[0]), k = c.has_input(1) ? c.b.reshape(c[1], {}) : 0;
  return c.b.where(c.flag("upper", true) ? c.b.ge(diagonal, k) : c.b.ge(k, diagonal), c[0], false);
}

Results reverse_sequence_op(Call& c) {
  const Value& x = c[0];
  const int batch = resolve_axis(x, c.integer("batch_axis", 1)),
            time = resolve_axis(x, c.integer("time_axis", 0));
  if (batch == time) bad_input("the batch and the time must have different axes");
  return reversed_within(c, x, time, along_axis(c, c[1], batch, x.rank()));
}

Results eye_like_op(Call& c) {
  require_rank(c[0], 2, 2);
  const DType dtype = c.has("dtype") ? dtype_of_element(c.integer("dtype")) : c[0].dtype();
  return c.b.cast(c.b.binary(Primitive::Eq, diagonal_numbers(c, c[0]), c.integer("k", 0)), dtype);
}

Results rotary_embedding_op(Call& c) {
  require_rank(c[0], 3, 4);
  const Shape& s = c[0].shape();
  const std::int64_t heads = c.integer("num_heads", 0), rotated_size = c.integer("rotary_embedding_dim", 0);
  const bool heads_first = c[0].rank() == 4, interleaved = c.flag("interleaved");
  if (!heads_first && heads < 1) bad_input("an input of rank 3 needs 'num_heads'");
  const Value x = heads_first ? c[0] : c.b.reshape(c[0], {s[0], s[1], heads, -1});
  const Size half = floor_div(rotated_size > 0 ? rotated_size : x.shape()[3], 2);

  const auto rows = [&](const Value& cache) { return c.has_input(3) ? take(c, cache, 0, c[3]) : cache; };
  return c.b.reshape(rotated(c, x, heads_first, interleaved, half, rows(c[1]), rows(c[2])), s);
}

constexpr OpEntry kIndexingOps[] = {
    {"Gather", 2,
     [](Call& c) -> Results { return take(c, c[0], resolve_axis(c[0], c.integer("axis", 0)), c[1]); }},
    {"GatherElements", 2, gather_elements_op},
    {"GatherND", 2, gather_nd_op},
    {"OneHot", 3, one_hot_op},
    {"Trilu", 2, trilu_op},
    {"ReverseSequence", 2, reverse_sequence_op},
    {"EyeLike", 1, eye_like_op},
    {"RotaryEmbedding", 4, rotary_embedding_op},
};

}  // namespace

Value rotated(Call& c, const Value& x, bool heads_first, bool interleaved, const Size& half,
              const Value& cos_rows, const Value& sin_rows) {
  // The rotated part is seen as pairs, along `pair_axis` of a tensor of rank 5.
  const int pair_axis = interleaved ? 4 : 3;
  const auto paired = [&](Shape outer, const Size& pair) {
    outer.insert(outer.end(), {interleaved ? half : pair, interleaved ? pair : half});
    return outer;
  };
  const auto table = [&](const Value& rows) {
    require_rank(rows, 3, 3);
    Shape outer = sizes_of(rows, 0, 2);
    outer.insert(outer.begin() + (heads_first ? 1 : 2), 1);
    return c.b.reshape(c.b.slice(rows, 2, 0, half), paired(outer, 1));
  };
  const Value cos = table(cos_rows), sin = table(sin_rows), part = c.b.slice(x, 3, 0, 2 * half);
  const Value pairs = c.b.reshape(part, paired(sizes_of(x, 0, 3), 2));
  const Value first = c.b.slice(pairs, pair_axis, 0, 1), second = c.b.slice(pairs, pair_axis, 1, 2);
  const Value turned = c.b.cat({c.b.sub(c.b.mul(first, cos), c.b.mul(second, sin)),
                                c.b.add(c.b.mul(first, sin), c.b.mul(second, cos))},
                               pair_axis);
  return c.b.cat({c.b.reshape(turned, part.shape()), c.b.slice(x, 3, 2 * half, {})}, 3);
}

Value from_front(Call& c, const Value& index, const Size& size) {
  if (!is_integer(index.dtype())) bad_input("the index {} must have an integer dtype", index.describe());
  Value wide = c.b.promote(index, DType::I64);
  const auto fixed = c.fixed_sizes(index);
  if (fixed && std::ranges::all_of(*fixed, [](const Size& at) { return at.lower() >= 0; })) return wide;
  return c.b.where(c.b.lt(wide, 0), c.b.add(wide, size), wide);
}

Value offset_of_coordinates(Call& c, const Value& index, const Shape& sizes) {
  Value offset = 0, in_range = true;
  for (std::int64_t i = 0; i < std::ssize(sizes); ++i) {
    const Value at = from_front(c, c.b.slice(index, -1, i, i + 1), sizes[i]);
    offset = i == 0 ? at : c.b.add(c.b.mul(offset, sizes[i]), at);
    in_range =
        c.b.binary(Primitive::And, in_range, c.b.binary(Primitive::And, c.b.ge(at, 0), c.b.lt(at, sizes[i])));
  }
  return sizes.size() > 1 ? c.b.where(in_range, offset, -1) : offset;
}

Value reversed_within(Call& c, const Value& x, int axis, const Value& lengths) {
  const Value step = along_axis(c, c.b.arange(x.shape()[axis]), axis, x.rank());
  const Value index = c.b.where(c.b.lt(step, lengths), c.b.sub(c.b.sub(lengths, 1), step), step);
  return c.b.gather(x, axis, c.b.expand(index, x.shape()));
}

Value take(Call& c, const Value& x, int axis, const Value& index) {
  const Size& size = x.shape()[resolve_axis(x, axis)];
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), index.shape().begin(), index.shape().end());
  const Value flat = c.b.reshape(from_front(c, index, size), {element_count(index.shape())});
  // One fixed index is a slice, which needs no check at run time.
  if (const auto fixed = c.fixed_sizes(flat); fixed && fixed->size() == 1) {
    const Size& at = fixed->front();
    if (c.b.always_at_most(0, at) && c.b.always_at_most(at, size - 1)) {
      return c.b.reshape(c.b.slice(x, axis, at, at + 1), shape);
    }
  }
  return c.b.reshape(c.b.index_select(x, axis, flat), shape);
}

std::span<const OpEntry> indexing_ops() { return kIndexingOps; }

}  // namespace autotune::driver::onnx
