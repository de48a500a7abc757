#include "chains.h"

#include <fmt/format.h>

#include <cmath>

#include "codegen/graph/builder.h"

namespace autotune::testing {
namespace {

using codegen::GraphBuilder;
using codegen::Primitive;
using codegen::Value;

// Multiplies by a new square weight each time.
class Linear {
 public:
  explicit Linear(GraphBuilder& builder) : builder_(builder) {}

  Value operator()(const Value& x) {
    const Size width = x.shape().back();
    return builder_.matmul(x, builder_.input(fmt::format("w{}", count_++), x.dtype(), {width, width}));
  }

 private:
  GraphBuilder& builder_;
  int count_ = 0;
};

}  // namespace

codegen::Graph product_chain(DType dtype, int products, std::int64_t rows, std::int64_t depth,
                             Between between) {
  const char* const names[] = {"nothing", "relu", "a norm and gelu"};
  GraphBuilder b(fmt::format("{} {} products with {} between", products, dtype_name(dtype),
                             names[static_cast<int>(between)]));
  Linear linear(b);
  Value x = linear(b.input("x", dtype, {rows, depth}));
  for (int i = 1; i < products; ++i) {
    if (between == Between::Relu) x = b.relu(x);
    if (between == Between::NormAndGelu) x = b.gelu(b.layer_norm(x));
    x = linear(x);
  }
  b.output("y", x);
  return b.finish();
}

codegen::Graph transformer(DType dtype, int layers, std::int64_t rows, std::int64_t width) {
  constexpr std::int64_t kHeadWidth = 64;
  GraphBuilder b(fmt::format("{} {} transformer layers", layers, dtype_name(dtype)));
  Linear linear(b);
  const auto heads = [&](const Value& x) {
    return b.transpose(b.reshape(linear(x), {rows, width / kHeadWidth, kHeadWidth}), 0, 1);
  };
  const Value visible = b.ge(b.reshape(b.arange(rows), {rows, 1}), b.arange(rows));
  Value x = b.input("x", dtype, {rows, width});
  for (int i = 0; i < layers; ++i) {
    const Value normed = b.layer_norm(x), query = heads(normed), key = heads(normed), value = heads(normed);
    const Value scores = b.where(visible, b.mul(b.matmul(query, b.transpose(key, 1, 2)), 0.125), -HUGE_VAL);
    const Value mixed = b.matmul(b.softmax(scores, -1), value);
    x = b.add(x, linear(b.reshape(b.transpose(mixed, 0, 1), {rows, width})));
    x = b.add(x, linear(b.gelu(linear(b.layer_norm(x)))));
  }
  b.output("y", x);
  return b.finish();
}

codegen::Graph pointwise_chain(DType dtype, int steps) {
  GraphBuilder b(fmt::format("{} {} pointwise steps", steps, dtype_name(dtype)));
  Value x = b.input("x", dtype, {2000});
  for (int i = 0; i < steps; ++i) x = b.sub(b.mul(x, 2), b.add(x, b.mul(b.unary(Primitive::Tanh, x), 0.02)));
  b.output("y", x);
  return b.finish();
}

}  // namespace autotune::testing
