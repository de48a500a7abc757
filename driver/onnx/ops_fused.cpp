// What ONNX Runtime's optimiser and model builder fuse, besides attention.
#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

using codegen::GeluForm;

constexpr double kFusedEpsilon = 1e-12;

Value plus_optional(Call& c, const Value& x, std::size_t input) {
  return c.has_input(input) ? c.b.add(x, c[input]) : x;
}

// The mean and the inverse deviation are for training, and are not given.
Results skip_norm_results(Call& c, const Value& normalised, const Value& sum) {
  if (c.has_output(1) || c.has_output(2)) bad_input("its statistics are not supported");
  return std::vector{normalised, sum, sum, sum};
}

Results skip_layer_norm_op(Call& c) {
  const Value sum = plus_optional(c, c.b.add(c[0], c[1]), 4);
  return skip_norm_results(c, c.b.layer_norm(sum, c[2], c.optional(3), c.real("epsilon", kFusedEpsilon)),
                           sum);
}

Results skip_rms_norm_op(Call& c) {
  const Value sum = plus_optional(c, c.b.add(c[0], c[1]), 3);
  return skip_norm_results(c, c.b.rms_norm(sum, c[2], c.real("epsilon", kFusedEpsilon)), sum);
}

// Unlike Gather's, these indices never count from the end.
Value rows_of(Call& c, const Value& table, const Value& index) {
  require_rank(table, 2, 2);
  Shape shape = index.shape();
  shape.push_back(table.shape()[1]);
  return c.b.reshape(c.b.index_select(table, 0, c.b.reshape(index, {element_count(index.shape())})), shape);
}

Results embed_layer_norm_op(Call& c) {
  c.ignore({"mask_index_type"});
  require_rank(c[0], 2, 2);
  const Shape& tokens = c[0].shape();
  Value sum =
      c.b.add(rows_of(c, c[2], c[0]), rows_of(c, c[3], c.has_input(8) ? c[8] : c.b.arange(tokens[1])));
  if (c.has_input(1)) sum = c.b.add(sum, rows_of(c, c[4], c[1]));
  const Value lengths = c.has_input(7)
                            ? c.b.reduce(Primitive::Sum, c.b.compare(Primitive::Eq, c[7], 1), Axes{1})
                            : c.b.full({tokens[0]}, 0);
  return std::vector{c.b.layer_norm(sum, c[5], c[6], c.real("epsilon", kFusedEpsilon)),
                     c.b.promote(lengths, DType::I32), sum};
}

Results fused_rotary_op(Call& c) {
  require_rank(c[0], 3, 4);
  require_rank(c[2], 2, 2);
  if (c.flag("is_packed_batching") || c.real("scale", 1) != 1)
    bad_input("packed batches and scales are not supported");
  const Shape& s = c[0].shape();
  const bool heads_first = c[0].rank() == 4;
  const std::int64_t heads = c.integer("num_heads", 0), rotated_size = c.integer("rotary_embedding_dim", 0);
  const Size half = rotated_size > 0 ? rotated_size / 2 : c[2].shape()[1];
  const Value x = heads_first ? c[0]
                  : heads > 0 ? c.b.reshape(c[0], {s[0], s[1], heads, -1})
                              : c.b.reshape(c[0], {s[0], s[1], -1, 2 * half});
  // One number is the position of the first token.
  const Size length = s[heads_first ? 2 : 1];
  const Value positions = c[1].rank() == 2 ? c[1] : c.b.add(c.b.reshape(c[1], {1, 1}), c.b.arange(length));
  return c.b.reshape(rotated(c, x, heads_first, c.flag("interleaved"), half, rows_of(c, c[2], positions),
                             rows_of(c, c[3], positions)),
                     s);
}

Results fused_matmul_op(Call& c) {
  if (c.flag("transBatchA") || c.flag("transBatchB")) bad_input("a transposed batch is not supported");
  const auto operand = [&](std::size_t i, std::string_view transposed) {
    return c.flag(transposed) && c[i].rank() > 1 ? c.b.transpose(c[i], -2, -1) : c[i];
  };
  const Value left = operand(0, "transA"), right = operand(1, "transB");
  return c.b.mul(c.b.matmul(left, right), c.real("alpha", 1));
}

Results quick_gelu_op(Call& c) {
  return c.b.mul(c[0], c.b.unary(Primitive::Sigmoid, c.b.mul(c[0], c.real("alpha", 1.702))));
}

constexpr OpEntry kFusedOps[] = {
    {"com.microsoft.SkipLayerNormalization", 5, skip_layer_norm_op},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 4, skip_rms_norm_op},
    {"com.microsoft.EmbedLayerNormalization", 9, embed_layer_norm_op},
    {"com.microsoft.RotaryEmbedding", 4, fused_rotary_op},
    {"com.microsoft.FusedMatMul", 2, fused_matmul_op},
    {"com.microsoft.QuickGelu", 1, quick_gelu_op},
    {"com.microsoft.Gelu", 1, [](Call& c) -> Results { return c.b.gelu(c[0]); }},
    {"com.microsoft.BiasGelu", 2, [](Call& c) -> Results { return c.b.gelu(c.b.add(c[0], c[1])); }},
    {"com.microsoft.FastGelu", 2,
     [](Call& c) -> Results { return c.b.gelu(plus_optional(c, c[0], 1), GeluForm::Tanh); }},
};

}  // namespace

std::span<const OpEntry> fused_ops() { return kFusedOps; }

}  // namespace autotune::driver::onnx
