// Reductions, softmax and losses.
#include <algorithm>
#include <cmath>

#include "codegen/graph/elements.h"
#include "driver/onnx/ops.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

// The axes of a Reduce op. With none, its reduction is the identity, but the steps around it remain.
class Reducer {
 public:
  explicit Reducer(Call& c)
      : c_(c), axes_(c.integers_from("axes", 1).value_or(Axes{})), keep_(c.flag("keepdims", true)) {
    if (!c.flag("noop_with_empty_axes") && axes_.empty()) axes_ = dim_range(0, c[0].rank());
    for (std::int64_t& axis : axes_) axis = resolve_axis(c[0], axis);
    std::ranges::sort(axes_);
    axes_.erase(std::unique(axes_.begin(), axes_.end()), axes_.end());
  }

  Value operator()(Primitive op, const Value& x) const { return over(op, x, keep_); }

  Value over(Primitive op, Value x, bool keep) const {
    // Of rank 0 it is a sum of one term, which starts from +0.
    const bool sums = op == Primitive::Sum && is_float(x.dtype()) && !c_.flag("noop_with_empty_axes");
    if (axes_.empty() && !sums) return x;
    if ((op == Primitive::Amax || op == Primitive::Amin) && x.dtype() != DType::Bool) {
      for (const std::int64_t axis : axes_) x = never_empty(op, x, axis);
    }
    return c_.b.reduce(op, x, axes_, keep);
  }

  Size count() const {
    Size product = 1;
    for (const std::int64_t axis : axes_) product = product * c_[0].shape()[axis];
    return product;
  }

 private:
  // In ONNX the maximum of nothing is the least value.
  Value never_empty(Primitive op, const Value& x, std::int64_t axis) const {
    if (c_.b.always_at_most(1, x.shape()[axis])) return x;
    const bool least = op == Primitive::Amax;
    const auto [lowest, highest] = codegen::finite_limits(x.dtype());
    Value identity = least ? lowest : highest;
    if (is_float(x.dtype())) identity = least ? -HUGE_VAL : HUGE_VAL;
    if (x.dtype() == DType::I64) identity = least ? INT64_MIN : INT64_MAX;
    if (x.dtype() == DType::U64) identity = least ? 0 : -1;
    Shape slab = x.shape();
    slab[axis] = 1;
    return c_.b.cat({x, c_.b.full(slab, identity, x.dtype())}, axis);
  }

  Call& c_;
  Axes axes_;
  bool keep_;
};

// Every Reduce op keeps its input's type, an integer one too.
template <Value (*kFormula)(Call&, const Reducer&)>
Results reduce_op(Call& c) {
  return c.b.promote(kFormula(c, Reducer(c)), c[0].dtype());
}

Value as_real(Call& c) { return is_float(c[0].dtype()) ? c[0] : c.b.promote(c[0], DType::F64); }

template <Primitive kOp>
Value plain_formula(Call& c, const Reducer& reduce) {
  return reduce(kOp, c[0]);
}
Value l1_formula(Call& c, const Reducer& reduce) {
  return reduce(Primitive::Sum, c.b.unary(Primitive::Abs, c[0]));
}
Value squares_formula(Call& c, const Reducer& reduce) { return reduce(Primitive::Sum, c.b.mul(c[0], c[0])); }
Value log_sum_formula(Call& c, const Reducer& reduce) {
  return c.b.unary(Primitive::Log, reduce(Primitive::Sum, as_real(c)));
}

Value l2_formula(Call& c, const Reducer& reduce) {
  return c.b.unary(Primitive::Sqrt, reduce(Primitive::Sum, c.b.mul(as_real(c), as_real(c))));
}

Value mean_formula(Call& c, const Reducer& reduce) {
  const Value sum = reduce(Primitive::Sum, c[0]);
  return is_float(sum.dtype()) ? c.b.div(sum, reduce.count()) : c.b.trunc_divide(sum, reduce.count());
}

Value log_sum_exp_formula(Call& c, const Reducer& reduce) {
  const Value x = as_real(c), peak = reduce.over(Primitive::Amax, x, true);
  const Value shift = c.b.where(c.b.lt(c.b.unary(Primitive::Abs, peak), HUGE_VAL), peak, 0);
  const Value logarithm =
      c.b.unary(Primitive::Log, reduce(Primitive::Sum, c.b.unary(Primitive::Exp, c.b.sub(x, shift))));
  return c.b.add(logarithm, c.b.reshape(shift, logarithm.shape()));
}

template <Primitive kOp>
Results arg_op(Call& c) {
  const int axis = resolve_axis(c[0], c.integer("axis", 0));
  const bool keep = c.flag("keepdims", true);
  if (!c.flag("select_last_index")) return c.b.arg_reduce(kOp, c[0], axis, keep);
  return c.b.sub(c[0].shape()[axis] - 1, c.b.arg_reduce(kOp, c.b.slice(c[0], axis, {}, {}, -1), axis, keep));
}

Value over_space(Call& c, Primitive op, const Value& x) {
  require_rank(x, 3, kAnyNumber);
  return c.b.reduce(op, x, dim_range(2, x.rank()), true);
}

Results global_average_op(Call& c) {
  const Value sum = over_space(c, Primitive::Sum, c[0]);
  return c.b.div(sum, element_count(sizes_of(c[0], 2, c[0].rank())));
}

Results global_lp_op(Call& c) {
  const double p = c.real("p", 2);
  return c.b.binary(
      Primitive::Pow,
      over_space(c, Primitive::Sum, c.b.binary(Primitive::Pow, c.b.unary(Primitive::Abs, c[0]), p)), 1 / p);
}

Value softmax_rows(Call& c, const Value& x, int axis) { return c.b.softmax(x, axis); }
Value log_softmax_rows(Call& c, const Value& x, int axis) { return c.b.log_softmax(x, axis); }

Value hardmax_rows(Call& c, const Value& x, int axis) {
  const Value positions = along_axis(c, c.b.arange(x.shape()[axis]), axis, x.rank());
  return c.b.cast(c.b.binary(Primitive::Eq, positions, c.b.arg_reduce(Primitive::Argmax, x, axis, true)),
                  x.dtype());
}

// Before opset 13 a row is everything from `axis` on.
template <Value (*kRows)(Call&, const Value&, int)>
Results row_op(Call& c) {
  const int axis = resolve_axis(c[0], c.integer("axis", c.opset < 13 && c[0].rank() > 1 ? 1 : -1));
  if (c.opset >= 13 || axis == c[0].rank() - 1) return kRows(c, c[0], axis);
  return c.b.reshape(kRows(c, flatten_at(c, c[0], axis), 1), c[0].shape());
}

Value likelihood_loss(Call& c, const Value& log_probabilities) {
  require_rank(log_probabilities, 2, kAnyNumber);
  require_rank(c[1], log_probabilities.rank() - 1, log_probabilities.rank() - 1);
  const Value label = c.b.promote(c[1], DType::I64);
  const Value counts =
      c.has("ignore_index") ? c.b.binary(Primitive::Ne, label, c.integer("ignore_index")) : true;
  const auto unless_ignored = [&](const Value& x) {
    return counts.is_number() ? x : c.b.where(counts, x, 0);
  };
  const Value target = unless_ignored(label);

  Shape column = target.shape();
  column.insert(column.begin() + 1, 1);
  const Value picked =
      c.b.reshape(c.b.gather(log_probabilities, 1, c.b.reshape(target, column)), target.shape());
  const Value weight =
      c.has_input(2) ? take(c, c[2], 0, target) : c.b.full(target.shape(), 1, picked.dtype());
  Value loss = c.b.unary(Primitive::Neg, picked);
  loss = unless_ignored(c.has_input(2) ? c.b.mul(loss, weight) : loss);

  const std::string reduction = c.text("reduction", "mean");
  if (reduction == "none") return loss;
  if (reduction == "sum") return c.b.reduce(Primitive::Sum, loss);
  if (reduction != "mean") bad_input("reduction={} is not supported", quote_name(reduction));
  return c.b.div(c.b.reduce(Primitive::Sum, loss), c.b.reduce(Primitive::Sum, unless_ignored(weight)));
}

Results cross_entropy_op(Call& c) {
  const Value log_probabilities = c.b.log_softmax(c[0], 1);
  return std::vector{likelihood_loss(c, log_probabilities), log_probabilities};
}

constexpr OpEntry kReductionOps[] = {
    {"ReduceSum", 2, reduce_op<plain_formula<Primitive::Sum>>},
    {"ReduceProd", 2, reduce_op<plain_formula<Primitive::Prod>>},
    {"ReduceMax", 2, reduce_op<plain_formula<Primitive::Amax>>},
    {"ReduceMin", 2, reduce_op<plain_formula<Primitive::Amin>>},
    {"ReduceMean", 2, reduce_op<mean_formula>},
    {"ReduceL1", 2, reduce_op<l1_formula>},
    {"ReduceL2", 2, reduce_op<l2_formula>},
    {"ReduceSumSquare", 2, reduce_op<squares_formula>},
    {"ReduceLogSum", 2, reduce_op<log_sum_formula>},
    {"ReduceLogSumExp", 2, reduce_op<log_sum_exp_formula>},
    {"ArgMax", 1, arg_op<Primitive::Argmax>},
    {"ArgMin", 1, arg_op<Primitive::Argmin>},
    {"GlobalAveragePool", 1, global_average_op},
    {"GlobalMaxPool", 1, [](Call& c) -> Results { return over_space(c, Primitive::Amax, c[0]); }},
    {"GlobalLpPool", 1, global_lp_op},
    {"Softmax", 1, row_op<softmax_rows>},
    {"LogSoftmax", 1, row_op<log_softmax_rows>},
    {"Hardmax", 1, row_op<hardmax_rows>},
    {"NegativeLogLikelihoodLoss", 3, [](Call& c) -> Results { return likelihood_loss(c, c[0]); }},
    {"SoftmaxCrossEntropyLoss", 3, cross_entropy_op},
};

}  // namespace

std::span<const OpEntry> reduction_ops() { return kReductionOps; }

}  // namespace autotune::driver::onnx
