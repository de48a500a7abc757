// A validated op as primitives. Composites are expanded; broadcasts and promotions are explicit nodes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/signature.h"
#include "runtime/base/tensor.h"

namespace autotune::codegen {

// clang-format off
enum class Primitive : std::uint8_t {
  // Sources.
  Input,      // signature.inputs[input], widened to its compute type
  Constant,   // a scalar: `real` for a float type (already rounded to it), else `integer`
  SizeValue,  // an i64 scalar: `size`
  Iota,       // i64, rank 1: 0, 1, 2...

  // Pointwise. Operands have the node's shape, and its dtype unless a comment says otherwise.
  Neg, Abs, Sign,  // not on bool; the sign of NaN is 0
  Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tanh, Erf, Sigmoid, Floor, Ceil, Round, Trunc,  // floats
  RoundToF16, RoundToBf16,  // f32 to the nearest 16-bit value, kept as f32
  IsNan,                    // float to bool
  Not,                      // bool, or each bit of an integer
  // From any other compute type. To bool is `!= 0`. A float truncates, and past the target's range the
  // result is unspecified; an integer wraps.
  Convert,
  Add, Sub, Mul,  // not on bool; integers wrap
  Div,            // floats
  FloorDiv, Remainder, Fmod, Pow, Maximum, Minimum,  // not on bool
  Eq, Ne, Lt, Le,  // two operands of one type, not bool, to bool
  And, Or, Xor,    // bool, or each bit of an integer
  Where,           // a bool, then two values

  // Reductions over `dims` (ascending, not empty), which stay as size 1.
  Sum, Prod,       // not on bool
  Amax, Amin,      // on bool they are `any` and `all`, and only then may a reduced size be 0
  Argmax, Argmin,  // one dim; i64; the first best, and NaN is best; not on bool

  // Layout.
  Reshape,
  Expand,   // same rank; sizes of 1 grow
  Permute,  // dimension i is the operand's dims[i]
  Slice,    // along dims[0], from `size` by `step` (not 0, maybe negative); always in bounds
  // Windows along dims[0], `step` apart. A new last dimension walks each, in steps of `integer`.
  Window,
  Cat,      // along dims[0]

  // The value and an i64 index of the node's shape. Along dims[0] the index picks; every other dimension
  // of the node is at most the value's. An index outside [0, size) is an error.
  Gather,
  // [batch..., M, K] by [batch..., K, N], with equal batch sizes; not on bool.
  Matmul,

  // Line primitives take each line along dims[0] in order, so every kernel gives the same bits.
  Cumsum, Cumprod, Logcumsumexp,  // not on bool; a float's running value is kept in f64
  // The value, an i64 index and updates. The last two have one shape, which is the value's but for dims[0].
  // Each update replaces or joins the element that its index picks. An index outside [0, size) is an error.
  Scatter, ScatterAdd, ScatterMul, ScatterMax, ScatterMin,
  // i64: the positions of the first elements in sorted order. dims[0] is the last dimension, and may shrink.
  // NaN is greatest, and equal elements keep their order. Not on bool.
  ArgsortUp, ArgsortDown,
};
// clang-format on

constexpr bool is_pointwise(Primitive op) { return op >= Primitive::Neg && op <= Primitive::Where; }
constexpr bool is_reduction(Primitive op) { return op >= Primitive::Sum && op <= Primitive::Argmin; }
constexpr bool is_layout(Primitive op) { return op >= Primitive::Reshape && op <= Primitive::Cat; }
constexpr bool is_scan(Primitive op) { return op >= Primitive::Cumsum && op <= Primitive::Logcumsumexp; }
constexpr bool is_scatter(Primitive op) { return op >= Primitive::Scatter && op <= Primitive::ScatterMin; }
constexpr bool is_sort(Primitive op) { return op == Primitive::ArgsortUp || op == Primitive::ArgsortDown; }
constexpr bool is_line(Primitive op) { return is_scan(op) || is_scatter(op) || is_sort(op); }
inline constexpr Primitive kLastPrimitive = Primitive::ArgsortDown;

// The pointwise op that joins two elements, for Cumsum, Cumprod, and ScatterAdd to ScatterMin.
constexpr Primitive line_combiner(Primitive op) {
  if (op == Primitive::Cumsum || op == Primitive::ScatterAdd) return Primitive::Add;
  if (op == Primitive::Cumprod || op == Primitive::ScatterMul) return Primitive::Mul;
  return op == Primitive::ScatterMax ? Primitive::Maximum : Primitive::Minimum;
}

// The enumerator in snake_case: "floor_div", "round_to_bf16", "is_nan".
std::string_view primitive_name(Primitive op);

using NodeId = int;

struct Node {
  Primitive op = Primitive::Constant;
  DType dtype = DType::F32;  // a compute type: never f16 or bf16
  Shape shape;
  std::vector<NodeId> args;

  int input = 0;
  double real = 0;
  std::int64_t integer = 0;
  Size size;
  std::int64_t step = 1;
  std::vector<int> dims;

  std::string
      label;  // the user's name for the value that this belongs to; raw text, and no part of the op id
};

struct SampleRange {
  double low = 0;
  double high = 0;
};

struct InputData {
  std::optional<SampleRange> range;
  // The contents of a constant input that the op brings with it, such as an ONNX initializer. Callers do not
  // pass such inputs, which come last.
  std::shared_ptr<const Tensor> value;
};

struct Graph {
  std::string name;  // raw text
  Signature signature;
  std::vector<InputData> input_data;  // one for each input
  std::vector<Node> nodes;            // operands first; no duplicates, and none unused
  std::vector<NodeId> results;        // one for each output; storing it rounds to the output's dtype
};

}  // namespace autotune::codegen
