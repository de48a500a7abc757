// Between real numbers and the small integers, or codes, that stand for them: (code - zero point) x scale.
#pragma once

#include <optional>
#include <utility>

#include "codegen/graph/builder.h"

namespace autotune::codegen {

// A scale or a zero point is one number, one for each slice along `dim`, or one for each block along it.
struct Granularity {
  std::int64_t dim = 1;
  std::int64_t block = 0;
};

struct Quantisation {
  Value scale;
  std::optional<Value> zero_point;
  Granularity granularity;
};

// The parameter as `dtype`, in a shape that broadcasts to `x`. Throws BadInput if it does not fit.
Value spread_parameter(GraphBuilder& b, const Value& x, const Value& parameter, Granularity granularity,
                       DType dtype);

// What codes may be: those of the dtype, or with `bits` the lowest so many of its bits.
struct CodeType {
  DType dtype = DType::U8;
  int bits = 0;
};
Value saturate(GraphBuilder& b, const Value& x, CodeType type);

// The quotient is rounded to `working` first, and then to the nearest integer, ties to even.
Value quantise(GraphBuilder& b, const Value& x, const Quantisation& how, DType working, CodeType type);
Value dequantise(GraphBuilder& b, const Value& codes, const Quantisation& how, DType dtype);

// Each u8 becomes 8 / bits codes along the last dimension, the lowest bits first. Signed ones are i8.
Value unpack(GraphBuilder& b, const Value& bytes, std::int64_t bits, bool is_signed = false);

}  // namespace autotune::codegen
