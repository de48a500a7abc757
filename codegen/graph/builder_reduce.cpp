// Reductions, and the composite ops.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <numeric>

#include "codegen/graph/builder.h"
#include "runtime/base/error.h"

namespace autotune::codegen {
namespace {

// Ascending. As in PyTorch, an empty list stands for every dimension too.
std::vector<int> reduced_dims(const Value& x, const ReducedAxes& dims) {
  std::vector<int> result;
  if (!dims || dims->empty()) {
    result.resize(x.rank());
    std::iota(result.begin(), result.end(), 0);
    return result;
  }
  for (const std::int64_t given : *dims) {
    const int dim = resolve_dim(x, given);
    if (std::ranges::count(result, dim) > 0) bad_input("dim {} of {} is listed twice", dim, x.describe());
    result.push_back(dim);
  }
  if (x.rank() == 0) result.clear();
  std::ranges::sort(result);
  return result;
}

Size reduced_count(const Value& x, const ReducedAxes& dims) {
  Size count = 1;
  for (const int dim : reduced_dims(x, dims)) count = count * x.shape()[dim];
  return count;
}

void require_float(const Value& x) {
  if (!is_float(x.dtype())) bad_input("{} must have a float dtype; cast it first", x.describe());
}

void require_rows(const Value& x) {
  require_float(x);
  if (x.rank() == 0) bad_input("{} has no last dimension to normalise over", x.describe());
}

}  // namespace

Value GraphBuilder::reduce_over(Primitive op, const Value& x, const std::vector<int>& dims, bool keepdim) {
  const bool has_identity = op == Primitive::Sum || op == Primitive::Prod || x.dtype() == DType::Bool;
  Shape kept = x.shape(), dropped;
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (std::ranges::count(dims, dim) == 0) {
      dropped.push_back(kept[dim]);
      continue;
    }
    if (!has_identity && !always_at_most(1, kept[dim])) {
      bad_input("dim {} of {} {} empty, and nothing has no {}", dim, x.describe(),
                kept[dim].constant() ? "is" : "can be",
                op == Primitive::Amax || op == Primitive::Argmax ? "maximum" : "minimum");
    }
    kept[dim] = 1;
  }
  const DType dtype = op == Primitive::Argmax || op == Primitive::Argmin ? DType::I64 : x.dtype();
  const Value result = emit({.op = op, .shape = kept, .args = {x.node_}, .dims = dims}, dtype);
  return keepdim ? result : reshape(result, dropped);
}

Value GraphBuilder::reduce(Primitive op, const Value& x, const ReducedAxes& dims, bool keepdim) {
  if (op < Primitive::Sum || op > Primitive::Amin) bad_input("{} is not a reduction", primitive_name(op));
  const bool widens = (op == Primitive::Sum || op == Primitive::Prod) && !is_float(x.dtype());
  return reduce_over(op, widens ? promote(x, DType::I64) : tensor(x), reduced_dims(x, dims), keepdim);
}

Value GraphBuilder::wrapping_sum(const Value& x, const ReducedAxes& dims) {
  if (byte_size(x.dtype()) != 4) return promote(reduce(Primitive::Sum, x, dims), x.dtype());
  return reduce_over(Primitive::Sum, x, reduced_dims(x, dims), false);
}

// PyTorch's any and all reduce nothing for an empty list, and keep u8.
Value GraphBuilder::reduce_truth(Primitive op, const Value& x, const ReducedAxes& dims, bool keepdim) {
  Value truth = promote(x, DType::Bool);
  if (!dims || !dims->empty()) truth = reduce_over(op, truth, reduced_dims(x, dims), keepdim);
  return x.dtype() == DType::U8 ? promote(truth, DType::U8) : truth;
}

Value GraphBuilder::any(const Value& x, const ReducedAxes& dims, bool keepdim) {
  return reduce_truth(Primitive::Amax, x, dims, keepdim);
}

Value GraphBuilder::all(const Value& x, const ReducedAxes& dims, bool keepdim) {
  return reduce_truth(Primitive::Amin, x, dims, keepdim);
}

Value GraphBuilder::mean(const Value& x, const ReducedAxes& dims, bool keepdim) {
  require_float(x);
  return div(reduce(Primitive::Sum, x, dims, keepdim), reduced_count(x, dims));
}

Value GraphBuilder::var(const Value& x, const ReducedAxes& dims, bool keepdim, double correction) {
  const Value centred = sub(x, mean(x, dims, true));
  const Value squares = reduce(Primitive::Sum, mul(centred, centred), dims, keepdim);
  const Size count = reduced_count(x, dims);
  if (correction == std::trunc(correction) && std::abs(correction) < 0x1p53) {
    return div(squares, max(count - static_cast<std::int64_t>(correction), 0));
  }
  return div(squares, relu(sub(promote(count, squares.dtype()), correction)));
}

Value GraphBuilder::arg_reduce(Primitive op, const Value& x, std::optional<std::int64_t> dim, bool keepdim) {
  if (op != Primitive::Argmax && op != Primitive::Argmin)
    bad_input("{} is neither argmax nor argmin", primitive_name(op));
  const Value values = x.dtype() == DType::Bool ? promote(x, DType::U8) : as_stored(tensor(x));
  if (dim) return reduce_over(op, values, reduced_dims(x, std::vector{*dim}), keepdim);
  const Value best = reduce_over(op, reshape(values, {element_count(x.shape())}), {0}, true);
  return reshape(best, Shape(keepdim ? x.rank() : 0, 1));
}

Value GraphBuilder::relu(const Value& x) {
  return x.dtype() == DType::Bool ? tensor(x) : binary(Primitive::Maximum, x, 0);
}

Value GraphBuilder::silu(const Value& x) {
  require_float(x);
  return mul(x, unary(Primitive::Sigmoid, x));
}

Value GraphBuilder::softplus(const Value& x, double beta, double threshold) {
  require_float(x);
  const Value scaled = beta == 1 ? x : mul(x, beta);
  const Value soft = unary(Primitive::Log1p, unary(Primitive::Exp, scaled));
  return where(gt(scaled, threshold), x, beta == 1 ? soft : div(soft, beta));
}

Value GraphBuilder::gelu(const Value& x, GeluForm form) {
  require_float(x);
  if (form == GeluForm::Erf) {
    const Value half = mul(x, 0.5);
    return mul(half, add(1, unary(Primitive::Erf, mul(x, std::numbers::sqrt2 / 2))));
  }
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for negative x.
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Value twice_u = mul(x, add(mul(mul(x, x), kScale * 0.044715), kScale));
  return mul(x, unary(Primitive::Sigmoid, twice_u));
}

Value GraphBuilder::shift_by_maximum(const Value& x, std::int64_t dim) {
  require_float(x);
  const int axis = resolve_dim(x, dim);
  Value candidates = tensor(x);
  if (x.rank() > 0 && !always_at_most(1, x.shape()[axis])) {
    // An empty row has an empty softmax, but no maximum.
    Shape column = x.shape();
    column[axis] = 1;
    candidates = cat({x, full(column, -HUGE_VAL, x.dtype())}, axis);
  }
  return sub(x, reduce(Primitive::Amax, candidates, std::vector{dim}, true));
}

Value GraphBuilder::softmax(const Value& x, std::int64_t dim) {
  const Value powers = unary(Primitive::Exp, shift_by_maximum(x, dim));
  return div(powers, reduce(Primitive::Sum, powers, std::vector{dim}, true));
}

Value GraphBuilder::log_softmax(const Value& x, std::int64_t dim) {
  const Value shifted = shift_by_maximum(x, dim);
  return sub(shifted, unary(Primitive::Log,
                            reduce(Primitive::Sum, unary(Primitive::Exp, shifted), std::vector{dim}, true)));
}

Value GraphBuilder::norm_parameter(const Value& x, const Value& parameter) {
  if (!parameter.is_number() && parameter.shape() != Shape{x.shape().back()}) {
    bad_input("{} does not fit {}: a weight or a bias must have the shape [{}]", parameter.describe(),
              x.describe(), x.shape().back().str());
  }
  return promote(parameter, x.dtype());
}

Value GraphBuilder::layer_norm(const Value& x, const std::optional<Value>& weight,
                               const std::optional<Value>& bias, double eps) {
  require_rows(x);
  const ReducedAxes last = std::vector<std::int64_t>{-1};
  const Value centred = sub(x, mean(x, last, true));
  Value result = mul(centred, unary(Primitive::Rsqrt, add(mean(mul(centred, centred), last, true), eps)));
  if (weight) result = mul(result, norm_parameter(x, *weight));
  return bias ? add(result, norm_parameter(x, *bias)) : result;
}

Value GraphBuilder::rms_norm(const Value& x, const std::optional<Value>& weight, std::optional<double> eps) {
  require_rows(x);
  const Value mean_square = mean(mul(x, x), std::vector<std::int64_t>{-1}, true);
  const double default_eps = x.dtype() == DType::F64 ? DBL_EPSILON : FLT_EPSILON;
  const Value result = mul(x, unary(Primitive::Rsqrt, add(mean_square, eps.value_or(default_eps))));
  return weight ? mul(result, norm_parameter(x, *weight)) : result;
}

}  // namespace autotune::codegen
