// What a speech model starts with: window functions, and Fourier transforms as matrix products.

#include <numbers>

#include "driver/onnx/ops.h"
#include "runtime/base/error.h"

namespace autotune::driver::onnx {
namespace {

// The work and the table of factors grow with the square of a transform's length.
constexpr std::int64_t kLongestTransform = 4096;

Value angles(Call& c, const Value& steps, const Size& period) {
  return c.b.div(c.b.mul(c.b.promote(steps, DType::F64), 2 * std::numbers::pi), period);
}

Value cosine_window(Call& c, double constant, double first, double second) {
  const Size size = c.known_number(0).integer;
  const Value angle = angles(c, c.b.arange(size), c.flag("periodic", true) ? size : size - 1);
  Value window = c.b.sub(constant, c.b.mul(c.b.unary(Primitive::Cos, angle), first));
  if (second != 0) window = c.b.add(window, c.b.mul(c.b.unary(Primitive::Cos, c.b.mul(angle, 2)), second));
  return c.b.cast(window, dtype_of_element(c.integer("output_datatype", 1)));
}

// From [..., samples, 1 or 2] to [..., frequencies, 2], the last being the real and imaginary parts.
Value fourier_transform(Call& c, const Value& x, const Size& length, bool inverse, bool onesided) {
  codegen::GraphBuilder& b = c.b;
  if (length.lower() < 1 || length.upper() > kLongestTransform)
    bad_input("a transform's length must be from 1 to {}, not {}", kLongestTransform, length.str());
  const Size parts = x.shape().back(), count = onesided ? floor_div(length, 2) + 1 : length;
  if (parts != 1 && parts != 2) bad_input("the last size of {} must be 1 or 2", x.describe());
  const Value samples = b.slice(x, -2, 0, length);
  const Size depth = samples.shape().end()[-2];
  const Value turns = b.mul(along_axis(c, b.arange(depth), 0, 2), b.arange(count));
  const Value angle = angles(c, b.binary(Primitive::Remainder, turns, length), inverse ? length : 0 - length);
  const auto table = [&](Primitive op) {
    return b.reshape(b.promote(b.unary(op, angle), x.dtype()), {depth, 1, count, 1});
  };
  const Value cos = table(Primitive::Cos), sin = table(Primitive::Sin);
  const Value factors = b.cat({b.cat({cos, sin}, 3), b.cat({b.unary(Primitive::Neg, sin), cos}, 3)}, 1);
  Shape shape = sizes_of(x, 0, x.rank() - 2);
  const Value sums = b.matmul(b.reshape(samples, {element_count(shape), depth * parts}),
                              b.reshape(b.slice(factors, 1, 0, parts), {depth * parts, count * 2}));
  shape.insert(shape.end(), {count, 2});
  return b.reshape(inverse ? b.div(sums, length) : sums, shape);
}

Results dft_op(Call& c) {
  require_rank(c[0], 2, kAnyNumber);
  const Axes given = c.integers_from("axis", 2).value_or(Axes{c.opset < 20 ? 1 : -2});
  if (given.size() != 1) bad_input("it takes one axis");
  const int axis = resolve_axis(c[0], given[0]);
  const bool inverse = c.flag("inverse"), onesided = c.flag("onesided");
  if (axis == c[0].rank() - 1 || (inverse && onesided))
    bad_input("neither a transform along the last axis nor a one-sided inverse is supported");
  const Size length = c.has_input(1) ? c.known_number(1).integer : c[0].shape()[axis];
  // In f32, a long sum would leave more in the parts that cancel than a fast transform does.
  const Value x = c.b.transpose(c.b.promote(c[0], DType::F64), axis, -2);
  return c.b.promote(c.b.transpose(fourier_transform(c, x, length, inverse, onesided), axis, -2),
                     c[0].dtype());
}

Results stft_op(Call& c) {
  require_rank(c[0], 3, 3);
  const Size length = c.has_input(3) ? c.known_number(3).integer : element_count(c[2].shape());
  Value frames = c.b.window(c[0], 1, length, c.known_number(1).integer.constant().value_or(0));
  if (c.has_input(2)) frames = c.b.mul(frames, c[2]);
  return fourier_transform(c, c.b.transpose(frames, 2, 3), length, false, c.flag("onesided", true));
}

Results hamming_window_op(Call& c) {
  return c.opset < 29 ? cosine_window(c, 25.0 / 46, 21.0 / 46, 0)
                      : cosine_window(c, c.real("alpha", 0.54), c.real("beta", 0.46), 0);
}

constexpr OpEntry kSignalOps[] = {
    {"HannWindow", 1, [](Call& c) -> Results { return cosine_window(c, 0.5, 0.5, 0); }},
    {"HammingWindow", 1, hamming_window_op},
    {"BlackmanWindow", 1, [](Call& c) -> Results { return cosine_window(c, 0.42, 0.5, 0.08); }},
    {"DFT", 3, dft_op},
    {"STFT", 4, stft_op},
};

}  // namespace

std::span<const OpEntry> signal_ops() { return kSignalOps; }

}  // namespace autotune::driver::onnx
