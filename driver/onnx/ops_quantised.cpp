// Quantisation and the ops on quantised values, with those that ONNX Runtime's tools write.
#include <bit>

#include "codegen/graph/quantisation.h"
#include "driver/onnx/ops.h"
#include "runtime/base/error.h"

namespace autotune::driver::onnx {
namespace {

using codegen::CodeType;
using codegen::Quantisation;

DType dtype_attribute(Call& c, std::string_view attribute, DType fallback) {
  return c.integer(attribute, 0) == 0 ? fallback : dtype_of_element(c.integer(attribute));
}

Quantisation linear_quantisation(Call& c) {
  return {c[1], c.optional(2), {c.integer("axis", 1), c.integer("block_size", 0)}};
}

Results quantize_op(Call& c) {
  c.ignore({"saturate"});
  const Quantisation how = linear_quantisation(c);
  CodeType type{how.zero_point ? how.zero_point->dtype() : DType::U8, c.code_bits(2)};
  if (const auto codes = codes_of_element(c.integer("output_dtype", 0))) {
    type = {codes->is_signed ? DType::I8 : DType::U8, codes->bits};
  } else {
    type.dtype = dtype_attribute(c, "output_dtype", type.dtype);
  }
  c.set_result_bits(type.bits);
  return quantise(c.b, c[0], how, dtype_attribute(c, "precision", c[1].dtype()), type);
}

Results dequantize_op(Call& c) {
  return dequantise(c.b, c[0], linear_quantisation(c), dtype_attribute(c, "output_dtype", c[1].dtype()));
}

Results dynamic_quantize_op(Call& c) {
  const Value low = c.b.binary(Primitive::Minimum, c.b.reduce(Primitive::Amin, c[0]), 0);
  const Value width = c.b.sub(c.b.relu(c.b.reduce(Primitive::Amax, c[0])), low);
  const Value scale = c.b.where(c.b.binary(Primitive::Eq, width, 0), 1, c.b.div(width, 255));
  const Value zero =
      c.b.unary(Primitive::Round, c.b.clamp(c.b.div(c.b.unary(Primitive::Neg, low), scale), 0, 255));
  const Value steps = c.b.add(c.b.unary(Primitive::Round, c.b.div(c[0], scale)), zero);
  return std::vector{saturate(c.b, steps, {}), scale, c.b.cast(zero, DType::U8)};
}

// A scale or a zero point of an operand of a product, which must not change along the sum.
void require_per_line(Call& c, const Value& parameter, const Value& operand, int axis) {
  if (element_count(parameter.shape()) == 1) return;
  const int dim = operand.rank() < 2 ? 0 : resolve_axis(operand, axis);
  const bool fits =
      operand.rank() >= 2 &&
      (parameter.rank() == 1 ? parameter.shape()[0] == operand.shape()[dim]
                             : axis < 0 && parameter.shape().end()[-3 - axis] == 1 &&
                                   c.b.common_shape(std::vector{operand, parameter}) == operand.shape());
  if (!fits) {
    bad_input("{} must have one element, or one for each along dim {} of {}", parameter.describe(), dim,
              operand.describe());
  }
}

// An integer input less its zero point, if that input is given, as i32. One of rank 1 lies along `axis`.
Value centred_integers(Call& c, const Value& codes, std::size_t zero_point, int axis) {
  if (!is_integer(codes.dtype())) bad_input("{} must have an integer dtype", codes.describe());
  Value wide = c.b.promote(codes, DType::I32);
  if (!c.has_input(zero_point)) return wide;
  require_per_line(c, c[zero_point], codes, axis);
  const Value zero = c.b.promote(c[zero_point], DType::I32);
  if (zero.rank() != 1 || axis == -1 || wide.rank() < 2) return c.b.sub(wide, zero);
  return c.b.sub(wide, along_axis(c, zero, 0, wide.rank() - resolve_axis(wide, axis)));
}

// Rounds a real number of steps, and adds the zero point, whose type it takes.
Value requantised(Call& c, const Value& steps, const Value& zero_point) {
  return saturate(c.b, c.b.add(c.b.unary(Primitive::Round, steps), zero_point), {zero_point.dtype()});
}

Results matmul_integer_op(Call& c) {
  const Value left = centred_integers(c, c[0], 2, -2);
  return c.b.matmul(left, centred_integers(c, c[1], 3, -1));
}

Value per_row(Call& c, const Value& parameter, const Value& sums) {
  return parameter.rank() == 1 && sums.rank() > 1 ? along_axis(c, parameter, 0, 2) : parameter;
}

Results qlinear_matmul_op(Call& c) {
  const Value left = centred_integers(c, c[0], 2, -2);
  const Value sums = c.b.matmul(left, centred_integers(c, c[3], 5, -1));
  require_per_line(c, c[1], c[0], -2);
  require_per_line(c, c[4], c[3], -1);
  const auto scale = [&](std::size_t i) { return c.b.promote(c[i], DType::F32); };
  const Value factor = c.b.div(c.b.mul(per_row(c, scale(1), sums), scale(4)), per_row(c, scale(6), sums));
  return requantised(c, c.b.mul(sums, factor), per_row(c, c[7], sums));
}

Results conv_integer_op(Call& c) {
  const Value x = centred_integers(c, c[0], 2, 1);
  return convolve(c, x, centred_integers(c, c[1], 3, 0), {});
}

Results qlinear_conv_op(Call& c) {
  const Value x = centred_integers(c, c[0], 2, 1);
  const Value sums = convolve(c, x, centred_integers(c, c[3], 5, 0), c.optional(8));
  require_per_line(c, c[4], c[3], 0);
  const Value factor = c.b.div(c.b.mul(c.b.reshape(c[1], {}), c[4]), c.b.reshape(c[6], {}));
  return requantised(c, c.b.mul(sums, along_axis(c, factor, 1, sums.rank())), c.b.reshape(c[7], {}));
}

Value with_optional_bias(Call& c, const Value& x, std::size_t bias) {
  if (!c.has_input(bias)) return x;
  require_rank(x, 1, kAnyNumber);
  if (c[bias].shape() != Shape{x.shape().back()})
    bad_input("the bias {} must have the shape [{}]", c[bias].describe(), x.shape().back().str());
  return c.b.add(x, c[bias]);
}

// The product of centred integers with input 1, as floats.
Value scaled_product(Call& c, const Value& left, const Value& left_scale, std::size_t scale,
                     std::size_t zero_point) {
  require_per_line(c, c[scale], c[1], -1);
  const Value sums = c.b.matmul(left, centred_integers(c, c[1], zero_point, -1));
  const Value factor = c.b.mul(c.b.promote(per_row(c, left_scale, sums), DType::F32), c[scale]);
  return c.b.promote(c.b.mul(c.b.promote(sums, DType::F32), factor), c[scale].dtype());
}

Results matmul_integer_to_float_op(Call& c) {
  require_per_line(c, c[2], c[0], -2);
  return with_optional_bias(c, scaled_product(c, centred_integers(c, c[0], 4, -2), c[2], 3, 5), 6);
}

Results dynamic_quantize_matmul_op(Call& c) {
  const std::vector<Value> parts = dynamic_quantize_op(c).values;
  const Value left = c.b.sub(c.b.promote(parts[0], DType::I32), c.b.promote(parts[2], DType::I32));
  return with_optional_bias(c, scaled_product(c, left, parts[1], 2, 3), 4);
}

Results qgemm_op(Call& c) {
  const auto operand = [&](std::size_t i, std::string_view transposed, int axis) {
    require_rank(c[i], 2, 2);
    const Value codes = c.flag(transposed) ? c.b.transpose(c[i], 0, 1) : c[i];
    require_per_line(c, c[i + 1], codes, axis);
    return centred_integers(c, codes, i + 2, axis);
  };
  const Value left = operand(0, "transA", -2);
  Value sums = c.b.matmul(left, operand(3, "transB", -1));
  if (c.has_input(6)) sums = c.b.add(sums, c.b.expand(c[6], sums.shape()));
  const Value factor = c.b.mul(c.b.mul(per_row(c, c[1], sums), c.real("alpha", 1)), c[4]);
  return c.has_input(7) ? requantised(c, c.b.mul(sums, c.b.div(factor, c[7])), c[8]) : c.b.mul(sums, factor);
}

std::int64_t block_size_of(Call& c, std::int64_t fallback) {
  const std::int64_t block = c.integer("block_size", fallback);
  if (block < 16 || !std::has_single_bit(static_cast<std::uint64_t>(block)) || block > 1 << 24)
    bad_input("'block_size' is {}, but it must be a power of 2 from 16 to 2^24", block);
  return block;
}

// It may be given flat.
Value reshaped_parameter(Call& c, std::size_t input, const Shape& shape, std::string_view role) {
  if (element_count(c[input].shape()) != element_count(shape))
    bad_input("the {} {} must have the shape {}", role, c[input].describe(), shape_text(shape));
  return c.b.reshape(c[input], shape);
}

// Each block of a row as i8 codes times one scale. A block that is not finite becomes NaN.
Value rounded_to_bytes(Call& c, const Value& x, std::int64_t blocks, std::int64_t block) {
  const Value padded = c.b.pad(x, {0, blocks * block - x.shape().back()});
  Shape shape = with_size(x.shape(), x.rank() - 1, blocks);
  shape.emplace_back(block);
  const Value parts = c.b.reshape(padded, shape);
  const Value scale =
      c.b.div(c.b.reduce(Primitive::Amax, c.b.unary(Primitive::Abs, parts), Axes{-1}, true), 127);
  const Value ratio = c.b.div(parts, scale);
  const Value steps = c.b.where(c.b.unary(Primitive::IsNan, ratio), 0, c.b.unary(Primitive::Round, ratio));
  const Value rounded = c.b.mul(c.b.promote(saturate(c.b, steps, {DType::I8}), DType::F32), scale);
  return c.b.slice(c.b.reshape(rounded, padded.shape()), -1, 0, x.shape().back());
}

// `accuracy_level` is the least precision that the activations may have. Only int8, which is 4, gains
// anything.
Results matmul_nbits_op(Call& c) {
  const std::int64_t depth = c.integer("K"), columns = c.integer("N"), bits = c.integer("bits", 4);
  if (depth < 1 || columns < 1 || std::max(depth, columns) > 1 << 30)
    bad_input("'K' and 'N' must be from 1 to 2^30");
  if (bits != 2 && bits != 4 && bits != 8) bad_input("'bits' is {}, but it must be 2, 4 or 8", bits);
  const std::int64_t block = block_size_of(c, 0), blocks = (depth + block - 1) / block;
  const Value packed = reshaped_parameter(c, 1, {columns, blocks * block * bits / 8}, "weights");
  const Value codes = c.b.slice(unpack(c.b, packed, bits), 1, 0, depth);

  Quantisation how{reshaped_parameter(c, 2, {columns, blocks}, "scales"), 1 << (bits - 1), {1, block}};
  if (c.has_input(3) && is_float(c[3].dtype())) {
    how.zero_point = reshaped_parameter(c, 3, {columns, blocks}, "zero points");
  } else if (c.has_input(3)) {
    const Value bytes = reshaped_parameter(c, 3, {columns, (blocks * bits + 7) / 8}, "zero points");
    how.zero_point = c.b.slice(unpack(c.b, bytes, bits), 1, 0, blocks);
  }
  if (c.has_input(4)) {
    // Each step of the sum names its block.
    const Value block_of_step = c.b.slice(c[4], 0, 0, depth);
    how.granularity.block = 1;
    how.scale = c.b.index_select(how.scale, 1, block_of_step);
    if (c.has_input(3)) how.zero_point = c.b.index_select(*how.zero_point, 1, block_of_step);
  }
  const Value weights = c.b.transpose(dequantise(c.b, codes, how, DType::F32), 0, 1);
  Value rows = c.b.promote(c.b.as_stored(c[0]), DType::F32);
  require_rank(rows, 1, kAnyNumber);
  if (rows.shape().back() != depth)
    bad_input("'K' is {}, which is not the last size of {}", depth, c[0].describe());
  const bool has_whole_blocks = !c.has_input(4) && !(c.has_input(3) && is_float(c[3].dtype()));
  if (c.integer("accuracy_level", 0) == 4 && bits <= 4 && has_whole_blocks)
    rows = rounded_to_bytes(c, rows, blocks, block);
  return c.b.promote(with_optional_bias(c, c.b.matmul(rows, weights), 5), c[0].dtype());
}

Results gather_block_quantized_op(Call& c) {
  const Value& data = c[0];
  const std::int64_t bits = c.integer("bits", 4);
  const int axis = resolve_axis(data, c.integer("quantize_axis", 1));
  Quantisation how{c[2], c.optional(3), {axis, block_size_of(c, 128)}};
  Value codes = data;
  if (c.code_bits(0) == 0) {
    codes = unpack(c.b, data, bits);
    require_rank(c[2], data.rank(), data.rank());
    how.zero_point = c.has_input(3) ? c.b.slice(unpack(c.b, c[3], bits), -1, 0, c[2].shape().back())
                                    : Value(1 << (bits - 1));
  }
  const Value table = dequantise(c.b, codes, how, c[2].dtype());
  return take(c, table, resolve_axis(data, c.integer("gather_axis", 0)), c[1]);
}

// The ops below take codes, a scale and a zero point for each operand, and the last two for the result.
Value real_operand(Call& c, std::size_t first) {
  return dequantise(c.b, c[first], {c.b.reshape(c[first + 1], {}), c.optional(first + 2)}, DType::F32);
}

Value coded_result(Call& c, const Value& x, std::size_t scale, DType dtype) {
  return quantise(c.b, x, {c.b.reshape(c[scale], {}), c.optional(scale + 1)}, DType::F32, {dtype});
}

template <Primitive kOp>
Results qlinear_binary_op(Call& c) {
  const Value left = real_operand(c, 0);
  return coded_result(c, c.b.binary(kOp, left, real_operand(c, 3)), 6, c[0].dtype());
}

Results qlinear_global_average_op(Call& c) {
  require_rank(c[0], 3, kAnyNumber);
  const int last = c.flag("channels_last") ? 1 : 0;
  const Value mean = c.b.mean(real_operand(c, 0), dim_range(2 - last, c[0].rank() - last), true);
  return coded_result(c, mean, 3, c[0].dtype());
}

Results qlinear_sigmoid_op(Call& c) {
  return coded_result(c, c.b.unary(Primitive::Sigmoid, real_operand(c, 0)), 3, c[0].dtype());
}

Results qlinear_concat_op(Call& c) {
  std::vector parts{real_operand(c, 2)};
  for (std::size_t first = 5; first < c.input_count(); first += 3) parts.push_back(real_operand(c, first));
  return coded_result(c, c.b.cat(std::move(parts), c.integer("axis")), 0, c[2].dtype());
}

constexpr OpEntry kQuantisedOps[] = {
    {"QuantizeLinear", 3, quantize_op},
    {"DequantizeLinear", 3, dequantize_op},
    {"DynamicQuantizeLinear", 1, dynamic_quantize_op},
    {"MatMulInteger", 4, matmul_integer_op},
    {"QLinearMatMul", 8, qlinear_matmul_op},
    {"ConvInteger", 4, conv_integer_op},
    {"QLinearConv", 9, qlinear_conv_op},
    {"com.microsoft.QuantizeLinear", 3, quantize_op},
    {"com.microsoft.DequantizeLinear", 3, dequantize_op},
    {"com.microsoft.MatMulIntegerToFloat", 7, matmul_integer_to_float_op},
    {"com.microsoft.DynamicQuantizeMatMul", 5, dynamic_quantize_matmul_op},
    {"com.microsoft.MatMulNBits", 6, matmul_nbits_op},
    {"com.microsoft.GatherBlockQuantized", 4, gather_block_quantized_op},
    {"com.microsoft.QGemm", 9, qgemm_op},
    {"com.microsoft.QLinearAdd", 8, qlinear_binary_op<Primitive::Add>},
    {"com.microsoft.QLinearMul", 8, qlinear_binary_op<Primitive::Mul>},
    {"com.microsoft.QLinearGlobalAveragePool", 5, qlinear_global_average_op},
    {"com.microsoft.QLinearSigmoid", 5, qlinear_sigmoid_op},
    {"com.microsoft.QLinearConcat", kAnyNumber, qlinear_concat_op},
};

}  // namespace

std::span<const OpEntry> quantised_ops() { return kQuantisedOps; }

}  // namespace autotune::driver::onnx
