#include "codegen/lower/match_attention.h"

#include <algorithm>
#include <cmath>

#include "codegen/lower/key_masks.h"
#include "codegen/lower/passes.h"
#include "codegen/lower/rewrite.h"

namespace autotune::codegen {
namespace {

constexpr std::size_t kMostDots = 2;

class AttentionMatcher {
 public:
  explicit AttentionMatcher(Stage& stage) : stage_(stage), ir_(stage.ir), finished_(ir_) {}

  std::optional<Attention> match() && {
    if (!stage_.inner.empty() || stage_.row_stores.empty() || !find_keys() || !find_score() || !find_dots() ||
        !sort_axes() || !rewrite_stores()) {
      return std::nullopt;
    }
    Rewriter scored(ir_);
    for (std::size_t dot = 0; dot < found_.dots.size(); ++dot)
      scored.replace_value(found_.dots[dot].sum, stand_in(Attention::dot_buffer(dot), ir_[score_].vars));
    found_.score = scored.value(score_);
    found_.mask = found_.has_softmax ? mask_of_exponent(ir_, score_) : mask_of_weight(ir_, score_);
    return std::move(found_);
  }

 private:
  bool is(ValueId id, Primitive op) const { return ir_[id].kind == Kind::Apply && ir_[id].op == op; }
  bool is_reduction_by(ValueId id, Primitive op) const {
    return ir_[id].kind == Kind::Reduce && ir_[id].op == op;
  }
  bool is_number(ValueId id, double number) const {
    return ir_[id].kind == Kind::Constant && is_float(ir_[id].dtype) && ir_[id].real() == number;
  }
  ValueId arg(ValueId id, std::size_t at) const { return ir_[id].args[at]; }

  std::vector<ValueId> reductions_in(std::span<const ValueId> roots) const {
    std::vector<ValueId> found = ir_.cone(roots, false);
    std::erase_if(found, [&](ValueId id) { return ir_[id].kind != Kind::Reduce; });
    return found;
  }

  // It depends on all the variables, so that it stays a vector however they are rewritten.
  ValueId stand_in(BufferId buffer, const VarSet& vars) {
    Index everywhere;
    for (const auto* axis : {&found_.batch, &found_.rows, &found_.keys, &found_.columns}) {
      for (const VarId var : *axis) {
        if (contains(vars, var)) everywhere = everywhere * ir_.end(var) + Index::of(var);
      }
    }
    return ir_.load(buffer, DType::F32, everywhere, ir_.truth(true));
  }

  // The last reduction is the outermost: the product, or else a softmax's sum.
  bool find_keys() {
    const std::vector<ValueId> all = stage_.reductions();
    if (all.empty() || !is_reduction_by(all.back(), Primitive::Sum) || ir_[all.back()].dtype != DType::F32)
      return false;
    found_.keys = ir_[all.back()].over;
    for (const ValueId id : all) {
      if (ir_[id].over == found_.keys) over_keys_.push_back(id);
    }
    if (is(arg(all.back(), 0), Primitive::Mul)) {
      product_ = all.back();
      found_.values = arg(arg(*product_, 0), 1);
    }
    return true;
  }

  bool find_score() {
    const auto total = std::ranges::find_if(over_keys_, [&](ValueId id) {
      const ValueId term = arg(id, 0);
      return is_reduction_by(id, Primitive::Sum) &&
             (is(term, Primitive::Exp) || ir_[term].function == "exp_nonpositive");
    });
    if (total == over_keys_.end()) {
      if (product_) score_ = arg(arg(*product_, 0), 0);
      return product_.has_value();
    }
    found_.has_softmax = true;
    total_ = *total;
    const ValueId difference = arg(arg(total_, 0), 0);
    if (!is(difference, Primitive::Sub)) return false;
    score_ = arg(difference, 0);
    peak_ = arg(difference, 1);
    if (!is_reduction_by(peak_, Primitive::Amax) || ir_[peak_].over != found_.keys) return false;
    const ValueId term = arg(peak_, 0);
    return term == score_ || (ir_[term].function == "maximum_number" && arg(term, 1) == score_);
  }

  bool find_dots() {
    for (const ValueId sum : reductions_in({&score_, 1})) {
      const ValueId term = arg(sum, 0);
      if (!is_reduction_by(sum, Primitive::Sum) || !is(term, Primitive::Mul) ||
          ir_[sum].dtype != DType::F32 || !reductions_in({&term, 1}).empty() ||
          intersects(ir_[sum].over, found_.keys)) {
        return false;
      }
      Attention::Dot dot{sum, arg(term, 0), arg(term, 1), ir_[sum].over};
      if (intersects(ir_[dot.query].vars, found_.keys)) std::swap(dot.query, dot.key);
      if (intersects(ir_[dot.query].vars, found_.keys)) return false;
      sort_by_stride(stage_, dot.depth);
      found_.dots.push_back(std::move(dot));
    }
    const bool has_plain_values = !found_.values || reductions_in({&*found_.values, 1}).empty();
    return !found_.dots.empty() && found_.dots.size() <= kMostDots && has_plain_values;
  }

  // Heads that share their keys and values thus become rows of one batch, which reads those once.
  bool sort_axes() {
    VarSet in_keys = found_.values ? ir_[*found_.values].vars : VarSet();
    for (const Attention::Dot& dot : found_.dots) in_keys = unite(in_keys, ir_[dot.key].vars);
    for (const VarId var : stage_.outer) {
      const bool in_score = contains(ir_[score_].vars, var);
      if (!in_score && !contains(in_keys, var)) return false;  // each of its steps would repeat all the work
      (!contains(in_keys, var) ? found_.rows : in_score ? found_.batch : found_.columns).push_back(var);
    }
    for (auto* axis : {&found_.batch, &found_.rows, &found_.keys, &found_.columns})
      sort_by_stride(stage_, *axis);
    return found_.columns.empty() != found_.values.has_value();
  }

  // The sum over the keys of this weight times the values, if the weight is a softmax. It is rounded to 16
  // bits or not, as the reference allows.
  std::optional<ValueId> weighted_sum(ValueId weight, ValueId sums, ValueId total) {
    const ValueId power = arg(total_, 0);
    if (is(weight, Primitive::RoundToF16) || is(weight, Primitive::RoundToBf16)) {
      found_.weight_type = is(weight, Primitive::RoundToF16) ? DType::F16 : DType::BF16;
      return weighted_sum(arg(weight, 0), sums, total);
    }
    const ValueId one = ir_.constant(DType::F32, 1);
    if (weight == ir_.apply(Primitive::Div, DType::F32, {power, total_}) ||
        weight == ir_.apply(Primitive::Mul, DType::F32,
                            {power, ir_.apply(Primitive::Div, DType::F32, {one, total_})})) {
      return ir_.apply(Primitive::Mul, DType::F32,
                       {sums, ir_.apply(Primitive::Div, DType::F32, {one, total})});
    }
    if (!is(weight, Primitive::Where)) return std::nullopt;
    std::vector<ValueId> args = ir_[weight].args;
    const std::size_t kept = is_number(args[1], 0) ? 2 : 1;
    const std::optional<ValueId> sum = weighted_sum(args[kept], sums, total);
    // A softmax is NaN in all of a row or in none of it.
    const bool blanks_nan = is(args[0], Primitive::IsNan) && arg(args[0], 0) == args[kept];
    args[0] = blanks_nan ? ir_.apply(Primitive::IsNan, DType::Bool, {total}) : finished_.value(args[0]);
    args[kept] = sum.value_or(0);
    const bool is_by_row = sum && is_number(args[3 - kept], 0) && !intersects(ir_[args[0]].vars, found_.keys);
    return is_by_row ? std::optional(ir_.apply(Primitive::Where, DType::F32, args)) : std::nullopt;
  }

  // The loop's peak passes over NaN, so only two uses are known of it: a test for a row that is masked whole,
  // and a log-sum-exp.
  void replace_statistics(ValueId peak, ValueId total) {
    const auto apply = [&](Primitive op, std::vector<ValueId> args) {
      const bool is_test = op == Primitive::Eq || op == Primitive::Not;
      return ir_.apply(op, is_test ? DType::Bool : DType::F32, std::move(args));
    };
    finished_.replace_value(total_, total)
        .replace_value(apply(Primitive::Add, {peak_, apply(Primitive::Log, {total_})}),
                       apply(Primitive::Add, {peak, apply(Primitive::Log, {total})}));
    // A conversion to its own type leaves a value as it is.
    for (const Primitive rounding : {Primitive::Convert, Primitive::RoundToF16, Primitive::RoundToBf16}) {
      const auto is_least = [&](ValueId value) {
        return apply(Primitive::Eq, {apply(rounding, {value}), ir_.constant(DType::F32, -HUGE_VAL)});
      };
      finished_.replace_value(is_least(peak_), is_least(peak));
      for (const ValueId id : over_keys_) {
        if (is_reduction_by(id, Primitive::Amin) && arg(id, 0) == is_least(score_))
          finished_.replace_value(id, is_least(peak));
        if (is_reduction_by(id, Primitive::Amax) && arg(id, 0) == apply(Primitive::Not, {is_least(score_)}))
          finished_.replace_value(id, apply(Primitive::Not, {is_least(peak)}));
      }
    }
  }

  bool rewrite_stores() {
    const VarSet row = unite(as_set(found_.batch), as_set(found_.rows));
    const ValueId total = stand_in(Attention::kTotal, row),
                  sums = stand_in(Attention::kSums, as_set(stage_.outer));
    if (found_.has_softmax) replace_statistics(stand_in(Attention::kPeak, row), total);
    if (product_) {
      const auto sum = found_.has_softmax ? weighted_sum(arg(arg(*product_, 0), 0), sums, total) : sums;
      if (!sum) return false;
      finished_.replace_value(*product_, *sum);
    }
    found_.stores = stage_.row_stores;
    finished_.rewrite(found_.stores);
    return std::ranges::all_of(
        found_.stores, [&](const ElementAccess& store) { return reductions_in({&store.value, 1}).empty(); });
  }

  Stage& stage_;
  Ir& ir_;
  Attention found_;
  std::vector<ValueId> over_keys_;  // the reductions
  std::optional<ValueId> product_;
  ValueId score_ = 0, peak_ = 0, total_ = 0;
  Rewriter finished_;  // from the stage's values to those after the loop over the keys
};

}  // namespace

std::optional<Attention> match_attention(Stage& stage) { return AttentionMatcher(stage).match(); }

}  // namespace autotune::codegen
