// Random numbers. Each is a hash of a key and of its own position, so any schedule draws the same ones.
#include <bit>
#include <numbers>

#include "driver/onnx/ops.h"

namespace autotune::driver::onnx {
namespace {

// A bijection of a u32 in which each bit depends on all, with Chris Wellons's constants.
Value mixed_bits(Call& c, Value x) {
  const auto fold = [&](int shift) {
    x = c.b.bitwise(Primitive::Xor, x, c.b.binary(Primitive::FloorDiv, x, 1 << shift));
  };
  fold(16);
  x = c.b.mul(x, 0x7feb352dU);
  fold(15);
  x = c.b.mul(x, 0x846ca68bU);
  fold(16);
  return x;
}

// From 0 up to but without 1, in f32. A node with a seed of its own does not follow the session's.
Value uniform_numbers(Call& c, const Shape& shape) {
  const auto [state, stream] = c.random_state();
  const Value key = take(c, state, 0, c.has("seed") ? 1 : 0);
  const auto seed = std::bit_cast<std::uint32_t>(static_cast<float>(c.real("seed", 0)));
  const Value low =
      mixed_bits(c, c.b.add(mixed_bits(c, c.b.add(c.b.promote(key, DType::U32), seed)), stream));
  const Value upper_half =
      c.b.promote(c.b.binary(Primitive::FloorDiv, key, std::int64_t{1} << 32), DType::U32);
  const Value high = mixed_bits(c, c.b.bitwise(Primitive::Xor, upper_half, low));
  const Value positions = c.b.promote(c.b.arange(element_count(shape)), DType::U32);
  const Value bits = mixed_bits(c, c.b.bitwise(Primitive::Xor, mixed_bits(c, c.b.add(positions, low)), high));
  const Value top_bits = c.b.promote(c.b.binary(Primitive::FloorDiv, bits, 1 << 8), DType::I32);
  return c.b.reshape(c.b.mul(c.b.promote(top_bits, DType::F32), 0x1p-24), shape);
}

DType result_dtype(Call& c, DType usual) {
  return c.has("dtype") ? dtype_of_element(c.integer("dtype")) : usual;
}

// It has the shape of its input, if it has one.
template <bool kIsNormal>
Results random_op(Call& c) {
  const Shape shape = c.has_input(0) ? c[0].shape() : c.sizes_from("shape", 0).value_or(Shape());
  const DType dtype = result_dtype(c, c.has_input(0) ? c[0].dtype() : DType::F32);
  if (!is_float(dtype)) bad_input("its result must be a float");
  const Value first = uniform_numbers(c, shape);
  if (!kIsNormal) {
    const double low = c.real("low", 0);
    return c.b.promote(c.b.add(c.b.mul(first, c.real("high", 1) - low), low), dtype);
  }
  // Box and Muller's transform.
  const Value logarithm = c.b.unary(Primitive::Log, c.b.sub(1.0, first));
  const Value radius = c.b.unary(Primitive::Sqrt, c.b.mul(c.b.unary(Primitive::Abs, logarithm), 2.0));
  const Value angle = c.b.mul(uniform_numbers(c, shape), 2 * std::numbers::pi);
  const Value normal = c.b.mul(radius, c.b.unary(Primitive::Cos, angle));
  return c.b.promote(c.b.add(c.b.mul(normal, c.real("scale", 1)), c.real("mean", 0)), dtype);
}

Results bernoulli_op(Call& c) {
  return c.b.cast(c.b.lt(uniform_numbers(c, c[0].shape()), c[0]), result_dtype(c, c[0].dtype()));
}

// A draw is the number of classes whose running chance it has passed.
Results multinomial_op(Call& c) {
  require_rank(c[0], 2, 2);
  const Size rows = c[0].shape()[0], classes = c[0].shape()[1];
  const Value chances = c.b.softmax(c.b.promote(c[0], DType::F32), 1);
  const Value running = c.b.reshape(c.b.scan(Primitive::Cumsum, chances, 1), {rows, 1, classes});
  const Value draws = c.b.mul(uniform_numbers(c, {rows, c.integer("sample_size", 1), 1}),
                              c.b.slice(running, 2, classes - 1, classes));
  const Value passed = c.b.ge(draws, c.b.slice(running, 2, 0, classes - 1));
  return c.b.cast(c.b.reduce(Primitive::Sum, c.b.promote(passed, DType::I64), Axes{2}),
                  result_dtype(c, DType::I32));
}

constexpr OpEntry kRandomOps[] = {
    {"RandomNormal", 0, random_op<true>},   {"RandomNormalLike", 1, random_op<true>},
    {"RandomUniform", 0, random_op<false>}, {"RandomUniformLike", 1, random_op<false>},
    {"Bernoulli", 1, bernoulli_op},         {"Multinomial", 1, multinomial_op},
};

}  // namespace

std::span<const OpEntry> random_ops() { return kRandomOps; }

}  // namespace autotune::driver::onnx
