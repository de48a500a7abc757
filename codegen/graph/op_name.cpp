#include <iterator>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

std::string_view primitive_name(Primitive op) {
  // clang-format off
  static constexpr std::string_view kNames[] = {
      "input", "constant", "size_value", "iota",
      "neg", "abs", "sign", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf",
      "sigmoid", "floor", "ceil", "round", "trunc", "round_to_f16", "round_to_bf16", "is_nan", "logical_not",
      "convert", "add", "sub", "mul", "div", "floor_div", "remainder", "fmod", "pow", "maximum", "minimum",
      "eq", "ne", "lt", "le", "logical_and", "logical_or", "logical_xor", "where",
      "sum", "prod", "amax", "amin", "argmax", "argmin",
      "reshape", "expand", "permute", "slice", "window", "cat", "gather", "matmul",
      "cumsum", "cumprod", "logcumsumexp",
      "scatter", "scatter_add", "scatter_mul", "scatter_max", "scatter_min", "argsort_up", "argsort_down"};
  // clang-format on
  static_assert(std::size(kNames) == static_cast<int>(kLastPrimitive) + 1);
  return kNames[static_cast<int>(op)];
}

}  // namespace autotune::codegen
