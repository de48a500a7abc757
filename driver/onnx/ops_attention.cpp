// Scaled dot-product attention: the standard's op, and ONNX Runtime's three.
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

// [batch, length, heads * width]
Value by_tokens(Call& c, const Value& y) {
  return c.b.reshape(c.b.transpose(y, 1, 2), {y.shape()[0], y.shape()[2], y.shape()[1] * y.shape()[3]});
}

Value scaled_scores(Call& c, const Value& query, const Value& key, bool has_scale) {
  const Value products = grouped_product(c, query, c.b.transpose(key, 2, 3));
  const Size& width = query.shape()[3];
  const Value usual_scale = width.constant()
                                ? Value(1 / std::sqrt(*width.constant()))
                                : c.b.unary(Primitive::Rsqrt, c.b.promote(width, products.dtype()));
  return c.b.mul(products, has_scale ? Value(c.real("scale", 1)) : usual_scale);
}

Value soft_capped(Call& c, const Value& scores) {
  const double cap = c.real("softcap", 0);
  return cap > 0 ? c.b.mul(c.b.unary(Primitive::Tanh, c.b.div(scores, cap)), cap) : scores;
}

// An i64 for each batch, which broadcasts over the scores.
Value for_each_batch(Call& c, const Value& numbers) {
  return c.b.reshape(c.b.promote(numbers, DType::I64), {-1, 1, 1, 1});
}

// Where each query stands among the keys.
Value query_positions(Call& c, const Size& queries, const Value& past_length) {
  return c.b.add(along_axis(c, c.b.arange(queries), 0, 2), past_length);
}

Value causal(Call& c, const Value& scores, const Value& past_length) {
  const Value newest = query_positions(c, scores.shape()[2], past_length);
  return c.b.where(c.b.ge(newest, c.b.arange(scores.shape()[3])), scores, -HUGE_VAL);
}

Value with_masks(Call& c, Value scores, const Size& past_length) {
  const Size queries = scores.shape()[2], keys = scores.shape()[3];
  if (c.has_input(3)) {
    const bool is_flags = c[3].dtype() == DType::Bool;
    Value mask = is_flags ? c[3] : c.b.promote(c[3], scores.dtype());
    // A mask of open length is taken to be whole.
    const bool is_open =
        mask.rank() > 0 && !mask.shape().back().constant() && !c.b.always_at_most(mask.shape().back(), keys);
    if (mask.rank() > 0 && !is_open && (c.opset >= 24 || mask.shape().back() != 1)) {
      mask =
          c.b.pad(mask, {0, max(keys - mask.shape().back(), 0)}, is_flags ? Value(false) : Value(-HUGE_VAL));
    }
    mask = c.b.expand(mask, scores.shape());
    scores = is_flags ? c.b.where(mask, scores, -HUGE_VAL) : c.b.add(scores, mask);
  }
  if (!c.has_input(6)) return c.flag("is_causal") ? causal(c, scores, past_length) : scores;
  // The keys are a cache with room to spare, and the queries are the last of its valid ones.
  const Value valid = for_each_batch(c, c[6]);
  scores = c.b.where(c.b.lt(c.b.arange(keys), valid), scores, -HUGE_VAL);
  return c.flag("is_causal") ? causal(c, scores, c.b.sub(valid, queries)) : scores;
}

Results attention_op(Call& c) {
  const Value query = by_heads(c, 0, "q_num_heads");
  Value key = by_heads(c, 1, "kv_num_heads"), value = by_heads(c, 2, "kv_num_heads");
  const Size new_length = key.shape()[2];
  if (c.has_input(4)) key = c.b.cat({c[4], key}, 2);
  if (c.has_input(5)) value = c.b.cat({c[5], value}, 2);

  const Value scores = scaled_scores(c, query, key, c.has("scale")), capped = soft_capped(c, scores);
  const Value masked = with_masks(c, capped, key.shape()[2] - new_length);

  const bool in_f64 = dtype_of_element(c.integer("softmax_precision", 1)) == DType::F64;
  Value weights =
      c.b.promote(c.b.softmax(in_f64 ? c.b.promote(masked, DType::F64) : masked, -1), query.dtype());
  if (c.has_input(3) || c.has_input(6)) {  // a query that may see no key gives zeros
    const Value best = c.b.reduce(Primitive::Amax, masked, Axes{-1}, true);
    weights = c.b.where(c.b.binary(Primitive::Eq, best, -HUGE_VAL), 0, weights);
  }
  const Value y = grouped_product(c, weights, c.b.promote(value, query.dtype()));
  const std::int64_t stage = c.integer("qk_matmul_output_mode", 0);
  return std::vector{c[0].rank() == 3 ? by_tokens(c, y) : y, key, value,
                     stage == 0   ? scores
                     : stage == 1 ? capped
                     : stage == 2 ? masked
                                  : weights};
}

// Part `index` of a tensor [batch, length, heads, parts, width], by heads.
Value packed_part(Call& c, const Value& packed, int index) {
  const Shape& s = packed.shape();
  return c.b.transpose(c.b.reshape(c.b.slice(packed, 3, index, index + 1), {s[0], s[1], s[2], s[4]}), 1, 2);
}

// Flags for each key or for each query and key, or else the number of keys in each batch.
Value padding_bias(Call& c, const Value& mask, const Value& scores) {
  require_rank(mask, 1, 3);
  const Shape& s = mask.shape();
  if (mask.rank() == 1 && !c.b.are_equal(scores.shape()[0], s[0]))
    bad_input("a mask of rank 1 must hold one length for each batch");
  const Value is_seen = mask.rank() == 1
                            ? c.b.lt(c.b.arange(scores.shape()[3]), for_each_batch(c, mask))
                            : c.b.gt(c.b.reshape(mask, {s[0], 1, mask.rank() == 3 ? s[1] : 1, s.back()}), 0);
  return c.b.where(is_seen, c.b.promote(0.0, scores.dtype()), c.real("mask_filter_value", -10000));
}

// Queries, keys and values are by heads, and the last two have their past.
Value attend_with_padding(Call& c, std::span<const Value> parts, const Size& past_length, std::size_t mask,
                          std::size_t bias) {
  Value scores = scaled_scores(c, parts[0], parts[1], c.real("scale", 0) != 0);
  if (c.has_input(bias)) scores = c.b.add(scores, c[bias]);
  if (c.has_input(mask)) scores = c.b.add(scores, padding_bias(c, c[mask], scores));
  if (c.flag("unidirectional")) {
    if (!c.b.are_equal(past_length + parts[0].shape()[2], parts[1].shape()[2]))
      bad_input("with 'unidirectional', there must be a new key for each query");
    scores = causal(c, scores, past_length);
  }
  return by_tokens(c, grouped_product(c, c.b.softmax(scores, -1), parts[2]));
}

// It projects its own queries, keys and values, and its past holds the last two together.
Results projecting_attention_op(Call& c) {
  c.ignore({"mask_filter_value", "rotary_embedding_dim"});
  if (c.flag("do_rotary") || c.flag("past_present_share_buffer"))
    bad_input("rotation and a shared cache are not supported");
  require_rank(c[0], 3, 3);
  require_rank(c[1], 2, 2);
  const std::int64_t heads = c.integer("num_heads");
  if (heads < 1) bad_input("'num_heads' must be positive");
  const Value product = c.b.matmul(c[0], c[1]), projected = c.has_input(2) ? c.b.add(product, c[2]) : product;
  const Axes widths = c.integers("qkv_hidden_sizes", 3, c[1].shape()[1].constant().value_or(0) / 3);
  std::vector<Value> parts;
  Size start = 0;
  for (int part = 0; part < 3; start = start + widths[part++]) {
    const Value flat = c.b.slice(projected, 2, start, start + widths[part]);
    const Value x = c.b.transpose(
        c.b.reshape(flat, {flat.shape()[0], flat.shape()[1], heads, widths[part] / heads}), 1, 2);
    parts.push_back(part > 0 && c.has_input(4) ? c.b.cat({take(c, c[4], 0, part - 1), x}, 2) : x);
  }
  const Value y = attend_with_padding(c, parts, parts[1].shape()[2] - parts[0].shape()[2], 3, 5);
  if (!c.has_output(1)) return y;
  Shape present = parts[1].shape();
  present.insert(present.begin(), 1);
  return std::vector{y, c.b.cat({c.b.reshape(parts[1], present), c.b.reshape(parts[2], present)})};
}

Results multi_head_attention_op(Call& c) {
  c.ignore({"num_heads", "mask_filter_value"});
  const bool packs_all = c[0].rank() == 5, packs_two = !packs_all && c[1].rank() == 5;
  std::vector<Value> parts;
  Size bias_start = 0;
  for (int part = 0; part < 3; ++part) {
    Value x = packs_all               ? packed_part(c, c[0], part)
              : packs_two && part > 0 ? packed_part(c, c[1], part - 1)
                                      : by_heads(c, part, "num_heads");
    const Size heads = x.shape()[1], width = x.shape()[3];
    // Keys and values that come by heads are a cache, which has had its bias.
    if (c.has_input(3) && (packs_all || packs_two || c[part].rank() == 3))
      x = c.b.add(x,
                  c.b.reshape(c.b.slice(c[3], 0, bias_start, bias_start + heads * width), {heads, 1, width}));
    bias_start = bias_start + heads * width;
    parts.push_back(part > 0 && c.has_input(5 + part) ? c.b.cat({c[5 + part], x}, 2) : x);
  }
  const Size past_length = c.has_input(6) ? c[6].shape().at(2) : Size(0);
  return std::vector{attend_with_padding(c, parts, past_length, 4, 5), parts[1], parts[2]};
}

// A cache of `length`: the past up to `start`, then what is new, then zeros.
Value extended_cache(Call& c, const std::optional<Value>& past, const Value& fresh, const Value& start,
                     const Size& length) {
  const Size count = fresh.shape()[2];
  const Value place = c.b.sub(along_axis(c, c.b.arange(length), 0, 2), start);
  const Value index = c.b.expand(c.b.clamp(place, 0, count - 1), with_size(fresh.shape(), 2, length));
  Value later = c.b.where(c.b.lt(place, count), c.b.gather(fresh, 2, index), 0);
  if (!past) return later;
  require_rank(*past, 4, 4);
  return c.b.where(c.b.lt(place, 0), c.b.pad(*past, {0, 0, 0, length - past->shape()[2]}), later);
}

// A total that only the call knows must fit the room that there is, or a lookup fails the call.
Size total_length(Call& c, const Size& queries) {
  const auto total = c.may_wait_for(6) ? c.known_sizes(6) : c.fixed_sizes(c[6]);
  return total && total->size() == 1 ? total->front() : queries;
}

// For each batch. A first prompt may be padded on the right.
Value first_new_position(Call& c, const Size& length, const Size& queries) {
  const Value last = for_each_batch(c, c.b.index_select(c.b.arange(length), 0, c.b.reshape(c[5], {-1})));
  return c.b.clamp(c.b.sub(last, queries - 1), 0, {});
}

Results group_query_attention_op(Call& c) {
  const std::int64_t heads = c.integer("num_heads"), key_heads = c.integer("kv_num_heads");
  if (heads < 1 || key_heads < 1) bad_input("'num_heads' and 'kv_num_heads' must be positive");
  if (c.integer("smooth_softmax", 0) == 1 || c.integer("qk_output", 0) != 0 || !c.flag("causal", true))
    bad_input("only its causal form with a plain softmax is supported");
  require_rank(c[0], 3, 3);
  const auto part = [&](int index, std::int64_t first, std::int64_t count) {
    if (c.has_input(1)) return by_heads(c, index, index == 0 ? "num_heads" : "kv_num_heads");
    const Value all = c.b.reshape(c[0], {c[0].shape()[0], c[0].shape()[1], heads + 2 * key_heads, -1});
    return c.b.transpose(c.b.slice(all, 2, first, first + count), 1, 2);
  };
  Value query = part(0, 0, heads), key = part(1, heads, key_heads);
  const Size queries = query.shape()[2], past_room = c.has_input(3) ? c[3].shape().at(2) : Size(0);

  // Mostly every sequence fills the past, and the new keys follow it.
  const Size filled = past_room + queries;
  const auto is_filled = [&](const Value& lengths) {
    return c.b.all(c.b.binary(Primitive::Eq, c.b.promote(lengths, DType::I64), filled));
  };
  const bool appends =
      c.has_input(3) &&
      c.flag_from_data("lengths are " + filled.str(), {5, 6},
                       c.b.binary(Primitive::And, is_filled(c.b.add(c[5], 1)), is_filled(c[6])))
          .value_or(false);
  const Size length = appends ? filled : max(past_room, total_length(c, queries));
  const Value start = appends ? Value(past_room) : first_new_position(c, length, queries);
  const Value positions = query_positions(c, queries, start);
  const bool interleaved = c.flag("rotary_interleaved");
  if (c.flag("do_rotary")) {
    const Value at = c.has_input(9) ? c[9] : c.b.reshape(positions, {-1, queries});
    for (Value* x : {&query, &key})
      *x = rotated(c, *x, true, interleaved, c[7].shape().at(1), take(c, c[7], 0, at), take(c, c[8], 0, at));
  }
  const auto extended = [&](std::size_t past, const Value& fresh) {
    return appends ? c.b.cat({c[past], fresh}, 2) : extended_cache(c, c.optional(past), fresh, start, length);
  };
  key = extended(3, key);
  const Value value = extended(4, part(2, heads + key_heads, key_heads));

  Value scores = soft_capped(c, scaled_scores(c, query, key, c.real("scale", 0) != 0));
  if (c.has_input(10)) scores = c.b.add(scores, c.b.pad(c[10], {0, length - c[10].shape().back()}));
  scores = causal(c, scores, start);
  if (const std::int64_t window = c.integer("local_window_size", -1); window >= 0)
    scores = c.b.where(c.b.gt(c.b.arange(length), c.b.sub(positions, window)), scores, -HUGE_VAL);
  return std::vector{by_tokens(c, grouped_product(c, c.b.softmax(scores, -1), value)), key, value};
}

constexpr OpEntry kAttentionOps[] = {
    {"Attention", 7, attention_op},
    {"com.microsoft.Attention", 6, projecting_attention_op},
    {"com.microsoft.MultiHeadAttention", 8, multi_head_attention_op},
    {"com.microsoft.GroupQueryAttention", 11, group_query_attention_op},
};

}  // namespace

std::span<const OpEntry> attention_ops() { return kAttentionOps; }

}  // namespace autotune::driver::onnx
