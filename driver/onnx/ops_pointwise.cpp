// Arithmetic, comparisons, casts and activations.
#include <cmath>
#include <numbers>

#include "codegen/graph/elements.h"
#include "codegen/graph/inverse_trigonometry.h"
#include "driver/onnx/ops.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

template <Primitive kOp>
Results unary_op(Call& c) {
  return c.b.promote(c.b.unary(kOp, c[0]),
                     kOp == Primitive::IsNan || kOp == Primitive::Not ? DType::Bool : c[0].dtype());
}

// ONNX never promotes.
void require_same_dtype(const Value& a, const Value& b) {
  if (a.dtype() != b.dtype()) bad_input("{} and {} must have the same dtype", a.describe(), b.describe());
}

// Before opset 7 the second operand lines up at `axis`, not at the end.
Value second_operand(Call& c) {
  if (c.opset >= 7) return c[1];
  c.ignore({"broadcast"});
  if (!c.has("axis")) return c[1];
  Shape shape = c[1].shape();
  const int length = c[0].rank() - resolve_axis(c[0], c.integer("axis"));
  shape.resize(std::max(length, c[1].rank()), 1);
  return c.b.reshape(c[1], shape);
}

template <Primitive kOp>
Results binary_op(Call& c) {
  require_same_dtype(c[0], c[1]);
  const Value second = second_operand(c);
  if (kOp == Primitive::Div && !is_float(second.dtype())) return c.b.trunc_divide(c[0], second);
  return c.b.binary(kOp, c[0], second);
}

template <Primitive kOp, bool kSwapped = false>
Results comparison_op(Call& c) {
  require_same_dtype(c[0], c[1]);
  const Value second = second_operand(c);
  return kSwapped ? c.b.compare(kOp, second, c[0]) : c.b.compare(kOp, c[0], second);
}

template <Primitive kOp>
Results variadic_op(Call& c) {
  Value result = c[0];
  for (std::size_t i = 1; i < c.input_count(); ++i) {
    require_same_dtype(c[0], c[i]);
    result = c.b.binary(kOp, result, c[i]);
  }
  return result;
}

template <Primitive kOp>
Results bitwise_op(Call& c) {
  require_same_dtype(c[0], c[1]);
  return c.b.bitwise(kOp, c[0], c[1]);
}

// A negative amount counts as one past the width. The factor is in halves, which always fit.
Results bit_shift_op(Call& c) {
  require_same_dtype(c[0], c[1]);
  if (!is_integer(c[0].dtype())) bad_input("{} must have an integer dtype", c[0].describe());
  c.at("direction");
  const Primitive op =
      c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? Primitive::Mul : Primitive::FloorDiv;
  const Value given = c.b.promote(c[1], DType::I64);
  const Value amount = c.b.where(c.b.lt(given, 0), 64, c.b.clamp(given, {}, 64));
  const Value half = c.b.binary(Primitive::FloorDiv, amount, 2);
  Value result = c.b.promote(c[0], DType::I64);
  for (const Value& bits : {half, c.b.sub(amount, half)})
    result = c.b.binary(op, result, c.b.binary(Primitive::Pow, 2, bits));
  return c.b.promote(result, c[0].dtype());
}

Results pow_op(Call& c) {
  const Value exponent = second_operand(c);
  const DType dtype = c[0].dtype();
  DType working = dtype;
  if (!is_float(dtype) && exponent.dtype() != dtype)
    working = is_float(exponent.dtype()) ? DType::F64 : DType::I64;
  return c.b.promote(c.b.binary(Primitive::Pow, c.b.promote(c[0], working), c.b.promote(exponent, working)),
                     dtype);
}

Results is_inf_op(Call& c) {
  const bool positive = c.flag("detect_positive", true), negative = c.flag("detect_negative", true);
  if (!positive && !negative) return c.b.full(c[0].shape(), false);
  return c.b.compare(Primitive::Eq, positive && negative ? c.b.unary(Primitive::Abs, c[0]) : c[0],
                     positive ? HUGE_VAL : -HUGE_VAL);
}

Results sign_op(Call& c) {
  const Value sign = c.b.unary(Primitive::Sign, c[0]);
  return is_float(sign.dtype()) ? c.b.where(c.b.unary(Primitive::IsNan, c[0]), c[0], sign) : sign;
}

// A missing bound is the type's last finite value, and so clips an infinity.
Results clip_op(Call& c) {
  const DType dtype = c[0].dtype();
  const bool has_f32_defaults = dtype == DType::F64 && c.opset >= 6 && c.opset < 11;
  const auto [lowest, highest] = codegen::finite_limits(has_f32_defaults ? DType::F32 : dtype);
  const auto bound = [&](std::string_view attribute, std::size_t input,
                         double limit) -> std::optional<Value> {
    if (c.has_input(input)) return c.b.promote(c.b.reshape(c[input], {}), dtype);
    if (!c.has(attribute) && !(is_float(dtype) && c.b.has_mends())) return std::nullopt;
    return c.b.promote(c.real(attribute, limit), dtype);
  };
  const auto low = bound("min", 1, lowest), high = bound("max", 2, highest);
  return low || high ? c.b.clamp(c[0], low, high) : c[0];
}

// Exporters widen a 16-bit value in order to test it, since IsInf took no such type before opset 20.
Results cast_to(Call& c, DType dtype) {
  c.ignore({"saturate", "round_mode"});  // they concern 8-bit floats
  c.set_result_bits(0);
  return c.b.cast(c.result_is_tested() ? c.b.as_stored(c[0]) : c[0], dtype);
}

Results cast_op(Call& c) {
  return cast_to(c,
                 dtype_of_element(c.at("to").text ? element_type_named(c.text("to", "")) : c.integer("to")));
}

Results cast_like_op(Call& c) {
  const DType dtype = c[1].dtype();
  if (c.code_bits(1) > 0) bad_input("a cast to a type of {} bits is not supported", c.code_bits(1));
  return cast_to(c, dtype);
}

Results dropout_op(Call& c) {
  c.ignore({"ratio", "seed", "is_test"});
  const bool trains = c.has_input(2) && c.known_integers(2) != Axes{0};
  if (trains && (!c.has_input(1) || c.known_number(1).real != 0))
    bad_input("random dropout is not supported");
  return std::vector{c[0], c.b.full(c[0].shape(), true, c.opset >= 10 ? DType::Bool : c[0].dtype())};
}

Value odd_extension(Call& c, const Value& of_magnitude) {
  return c.b.where(c.b.lt(c[0], 0), c.b.unary(Primitive::Neg, of_magnitude), of_magnitude);
}

// exp(|x|) / 2, which stays finite for longer than exp(|x|).
Value half_exp(Call& c) {
  const Value root = c.b.unary(Primitive::Exp, c.b.mul(c.b.unary(Primitive::Abs, c[0]), 0.5));
  return c.b.mul(c.b.mul(root, 0.5), root);
}

Results cosh_op(Call& c) { return c.b.add(half_exp(c), c.b.div(0.25, half_exp(c))); }

// Past this, x * x may overflow, and adding 1 to it changes nothing.
constexpr double kHugeArgument = 1e9;

Value log_of_twice(Call& c, const Value& x) {
  return c.b.add(c.b.unary(Primitive::Log, x), std::numbers::ln2);
}

Results asinh_op(Call& c) {
  const Value a = c.b.unary(Primitive::Abs, c[0]), square = c.b.mul(a, a);
  const Value excess =
      c.b.add(a, c.b.div(square, c.b.add(c.b.unary(Primitive::Sqrt, c.b.add(square, 1)), 1)));
  return odd_extension(
      c, c.b.where(c.b.gt(a, kHugeArgument), log_of_twice(c, a), c.b.unary(Primitive::Log1p, excess)));
}

Results acosh_op(Call& c) {
  const Value t = c.b.sub(c[0], 1);
  const Value root = c.b.mul(c.b.unary(Primitive::Sqrt, t), c.b.unary(Primitive::Sqrt, c.b.add(t, 2)));
  return c.b.where(c.b.gt(t, kHugeArgument), log_of_twice(c, c[0]),
                   c.b.unary(Primitive::Log1p, c.b.add(t, root)));
}

Results atanh_op(Call& c) {
  const Value a = c.b.unary(Primitive::Abs, c[0]);
  return odd_extension(c, c.b.mul(c.b.unary(Primitive::Log1p, c.b.div(c.b.add(a, a), c.b.sub(1, a))), 0.5));
}

Value below_zero(Call& c, const Value& negative_side) {
  return c.b.where(c.b.lt(c[0], 0), negative_side, c[0]);
}

Value elu_of(Call& c, double alpha, const Value& argument) {
  return below_zero(c, c.b.mul(c.b.unary(Primitive::Expm1, argument), alpha));
}

Value hard_sigmoid_of(Call& c, double alpha, double beta) {
  return c.b.clamp(c.b.add(c.b.mul(c[0], alpha), beta), 0, 1);
}

Results prelu_op(Call& c) {
  const bool per_channel = c.opset < 7 && c[1].rank() == 1 && c[0].rank() > 2;
  return below_zero(c, c.b.mul(c[0], per_channel ? along_axis(c, c[1], 1, c[0].rank()) : c[1]));
}

Results gelu_op(Call& c) {
  const std::string form = c.text("approximate", "none");
  if (form != "none" && form != "tanh") bad_input("approximate={} is not supported", quote_name(form));
  return c.b.gelu(c[0], form == "tanh" ? codegen::GeluForm::Tanh : codegen::GeluForm::Erf);
}

Results shrink_op(Call& c) {
  const double bias = c.real("bias", 0), limit = c.real("lambd", 0.5);
  const Value x = c.b.as_stored(c[0]), above = c.b.where(c.b.gt(x, limit), c.b.sub(x, bias), 0);
  return c.b.promote(c.b.where(c.b.lt(x, -limit), c.b.add(x, bias), above), x.dtype());
}

Results thresholded_relu_op(Call& c) {
  return c.b.where(c.b.gt(c.b.as_stored(c[0]), c.real("alpha", 1)), c[0], 0);
}

// clang-format off
constexpr OpEntry kPointwiseOps[] = {
    {"Abs", 1, unary_op<Primitive::Abs>}, {"Neg", 1, unary_op<Primitive::Neg>}, {"Sqrt", 1, unary_op<Primitive::Sqrt>},
    {"Exp", 1, unary_op<Primitive::Exp>}, {"Log", 1, unary_op<Primitive::Log>}, {"Sin", 1, unary_op<Primitive::Sin>},
    {"Cos", 1, unary_op<Primitive::Cos>}, {"Tanh", 1, unary_op<Primitive::Tanh>}, {"Erf", 1, unary_op<Primitive::Erf>},
    {"Sigmoid", 1, unary_op<Primitive::Sigmoid>}, {"Floor", 1, unary_op<Primitive::Floor>}, {"Ceil", 1, unary_op<Primitive::Ceil>},
    {"Round", 1, unary_op<Primitive::Round>}, {"IsNaN", 1, unary_op<Primitive::IsNan>}, {"Not", 1, unary_op<Primitive::Not>},
    {"Expm1", 1, unary_op<Primitive::Expm1>}, {"Log1p", 1, unary_op<Primitive::Log1p>}, {"Sign", 1, sign_op}, {"IsInf", 1, is_inf_op},
    {"Cosh", 1, cosh_op}, {"Asinh", 1, asinh_op}, {"Acosh", 1, acosh_op}, {"Atanh", 1, atanh_op},
    {"Sinh", 1, [](Call& c) -> Results { return c.b.mul(c.b.unary(Primitive::Tanh, c[0]), cosh_op(c).values[0]); }},
    {"Tan", 1, [](Call& c) -> Results { return c.b.div(c.b.unary(Primitive::Sin, c[0]), c.b.unary(Primitive::Cos, c[0])); }},
    {"Asin", 1, [](Call& c) -> Results { return arc_sine(c.b, c[0]); }},
    {"Acos", 1, [](Call& c) -> Results { return arc_cosine(c.b, c[0]); }},
    {"Atan", 1, [](Call& c) -> Results { return arc_tangent(c.b, c[0]); }},
    {"Reciprocal", 1, [](Call& c) -> Results { return c.b.reciprocal(c[0]); }},
    {"Identity", 1, [](Call& c) -> Results { return c[0]; }},

    {"Add", 2, binary_op<Primitive::Add>}, {"Sub", 2, binary_op<Primitive::Sub>}, {"Mul", 2, binary_op<Primitive::Mul>},
    {"Div", 2, binary_op<Primitive::Div>}, {"Pow", 2, pow_op},
    {"Mod", 2, [](Call& c) { return c.flag("fmod") ? binary_op<Primitive::Fmod>(c) : binary_op<Primitive::Remainder>(c); }},
    {"And", 2, binary_op<Primitive::And>}, {"Or", 2, binary_op<Primitive::Or>}, {"Xor", 2, binary_op<Primitive::Xor>},
    {"BitwiseAnd", 2, bitwise_op<Primitive::And>}, {"BitwiseOr", 2, bitwise_op<Primitive::Or>},
    {"BitwiseXor", 2, bitwise_op<Primitive::Xor>}, {"BitShift", 2, bit_shift_op},
    {"BitwiseNot", 1, [](Call& c) -> Results { return c.b.bitwise_not(c[0]); }},
    {"Equal", 2, comparison_op<Primitive::Eq>},
    {"Less", 2, comparison_op<Primitive::Lt>}, {"LessOrEqual", 2, comparison_op<Primitive::Le>},
    {"Greater", 2, comparison_op<Primitive::Lt, true>}, {"GreaterOrEqual", 2, comparison_op<Primitive::Le, true>},
    {"Max", kAnyNumber, variadic_op<Primitive::Maximum>}, {"Min", kAnyNumber, variadic_op<Primitive::Minimum>},
    {"Sum", kAnyNumber, variadic_op<Primitive::Add>},
    {"Mean", kAnyNumber, [](Call& c) -> Results { return c.b.div(variadic_op<Primitive::Add>(c).values[0], c.input_count()); }},
    {"Where", 3, [](Call& c) -> Results { require_same_dtype(c[1], c[2]); return c.b.where(c[0], c[1], c[2]); }},
    {"Clip", 3, clip_op}, {"Dropout", 3, dropout_op}, {"Cast", 1, cast_op},
    {"CastLike", 2, cast_like_op},

    {"PRelu", 2, prelu_op}, {"Gelu", 1, gelu_op}, {"Shrink", 1, shrink_op},
    {"Relu", 1, [](Call& c) -> Results { return c.b.relu(c[0]); }},
    {"LeakyRelu", 1, [](Call& c) -> Results { return below_zero(c, c.b.mul(c[0], c.real("alpha", 0.01))); }},
    {"ThresholdedRelu", 1, thresholded_relu_op},
    {"Elu", 1, [](Call& c) -> Results { return elu_of(c, c.real("alpha", 1), c[0]); }},
    {"Celu", 1, [](Call& c) -> Results { return elu_of(c, c.real("alpha", 1), c.b.div(c[0], c.real("alpha", 1))); }},
    {"Selu", 1, [](Call& c) -> Results {
       return c.b.mul(elu_of(c, c.real("alpha", 1.67326319217681884765625), c[0]), c.real("gamma", 1.05070102214813232421875));
     }},
    {"HardSigmoid", 1, [](Call& c) -> Results { return hard_sigmoid_of(c, c.real("alpha", 0.2), c.real("beta", 0.5)); }},
    {"HardSwish", 1, [](Call& c) -> Results { return c.b.mul(c[0], hard_sigmoid_of(c, 1.0 / 6, 0.5)); }},
    {"Softplus", 1, [](Call& c) -> Results { return c.b.softplus(c[0], 1, 40); }},
    {"Softsign", 1, [](Call& c) -> Results { return c.b.div(c[0], c.b.add(c.b.unary(Primitive::Abs, c[0]), 1)); }},
    {"Mish", 1, [](Call& c) -> Results { return c.b.mul(c[0], c.b.unary(Primitive::Tanh, c.b.softplus(c[0]))); }},
    {"Swish", 1, [](Call& c) -> Results { return c.b.mul(c[0], c.b.unary(Primitive::Sigmoid, c.b.mul(c[0], c.real("alpha", 1)))); }},
};
// clang-format on

}  // namespace

std::span<const OpEntry> pointwise_ops() { return kPointwiseOps; }

}  // namespace autotune::driver::onnx
