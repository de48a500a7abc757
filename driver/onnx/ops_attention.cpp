// Scaled dot-product attention, as opset 23 defines it.
#include <cmath>

#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

// [batch, heads, length, width], from that or from [batch, length, heads * width].
Value by_heads(Call& c, std::size_t input, std::string_view heads_attribute) {
  const Value& x = c[input];
  require_rank(x, 3, 4);
  c.ignore({heads_attribute});
  if (x.rank() == 4) return x;
  const std::int64_t heads = c.integer(heads_attribute);
  if (heads < 1) bad_input("'{}' must be positive", heads_attribute);
  return c.b.transpose(c.b.reshape(x, {x.shape()[0], x.shape()[1], heads, -1}), 1, 2);
}

// Multiplies each query head by the key or value head of its group.
Value grouped_product(Call& c, const Value& left, const Value& right) {
  const Shape &l = left.shape(), &r = right.shape();
  if (l[1] == r[1]) return c.b.matmul(left, right);
  const auto group = l[1].divide_exactly(r[1]);
  if (!group) bad_input("the {} query heads do not divide among {} key heads", l[1].str(), r[1].str());
  const Value product = c.b.matmul(c.b.reshape(left, {l[0], r[1], *group * l[2], l[3]}), right);
  return c.b.reshape(product, {l[0], l[1], l[2], r[3]});
}

Value with_masks(Call& c, Value scores, const Size& past_length) {
  const Size queries = scores.shape()[2], keys = scores.shape()[3];
  if (c.has_input(3)) {
    const bool is_flags = c[3].dtype() == DType::Bool;
    Value mask = is_flags ? c[3] : c.b.promote(c[3], scores.dtype());
    if (mask.rank() > 0 && (c.opset >= 24 || mask.shape().back() != 1)) {
      mask =
          c.b.pad(mask, {0, max(keys - mask.shape().back(), 0)}, is_flags ? Value(false) : Value(-HUGE_VAL));
    }
    mask = c.b.expand(mask, scores.shape());
    scores = is_flags ? c.b.where(mask, scores, -HUGE_VAL) : c.b.add(scores, mask);
  }
  if (!c.flag("is_causal")) return scores;
  const Value newest = c.b.add(along_axis(c, c.b.arange(queries), 0, 2), past_length);
  return c.b.where(c.b.ge(newest, c.b.arange(keys)), scores, -HUGE_VAL);
}

}  // namespace

Results attention_op(Call& c) {
  const Value query = by_heads(c, 0, "q_num_heads");
  Value key = by_heads(c, 1, "kv_num_heads"), value = by_heads(c, 2, "kv_num_heads");
  const Size new_length = key.shape()[2];
  if (c.has_input(4)) key = c.b.cat({c[4], key}, 2);
  if (c.has_input(5)) value = c.b.cat({c[5], value}, 2);

  const Value products = grouped_product(c, query, c.b.transpose(key, 2, 3));
  const Size& width = query.shape()[3];
  const Value usual_scale = width.constant()
                                ? Value(1 / std::sqrt(*width.constant()))
                                : c.b.unary(Primitive::Rsqrt, c.b.promote(width, products.dtype()));
  const Value scores = c.b.mul(products, c.has("scale") ? Value(c.real("scale", 1)) : usual_scale);
  const double cap = c.real("softcap", 0);
  const Value capped = cap > 0 ? c.b.mul(c.b.unary(Primitive::Tanh, c.b.div(scores, cap)), cap) : scores;
  const Value masked = with_masks(c, capped, key.shape()[2] - new_length);

  const bool in_f64 = dtype_of_element(c.integer("softmax_precision", 1)) == DType::F64;
  Value weights =
      c.b.promote(c.b.softmax(in_f64 ? c.b.promote(masked, DType::F64) : masked, -1), query.dtype());
  if (c.has_input(3)) {  // a query that may see no key gives zeros
    const Value best = c.b.reduce(Primitive::Amax, masked, Axes{-1}, true);
    weights = c.b.where(c.b.binary(Primitive::Eq, best, -HUGE_VAL), 0, weights);
  }
  Value y = grouped_product(c, weights, c.b.promote(value, query.dtype()));
  if (c[0].rank() == 3) {
    y = c.b.reshape(c.b.transpose(y, 1, 2), {y.shape()[0], y.shape()[2], y.shape()[1] * y.shape()[3]});
  }
  const std::int64_t stage = c.integer("qk_matmul_output_mode", 0);
  return std::vector{y, key, value,
                     stage == 0   ? scores
                     : stage == 1 ? capped
                     : stage == 2 ? masked
                                  : weights};
}

}  // namespace autotune::driver::onnx
