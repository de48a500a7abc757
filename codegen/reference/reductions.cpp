#include "codegen/reference/reductions.h"

#include <bit>
#include <deque>
#include <utility>

#include "codegen/reference/summation.h"
#include "runtime/base/error.h"

namespace autotune::codegen::reference {
namespace {

// A kernel adds blocks of terms and then the blocks' sums, in chains of about kChain. The rest is for lanes
// and threads.
double blocked_depth(std::int64_t length) {
  constexpr double kChain = 1024, kRest = 64;
  const auto terms = static_cast<double>(length);
  return std::min(std::max(terms - 1, 0.0), kChain + std::min(terms / kChain, kChain) + kRest);
}

// The largest power of two that the term is sure to be a multiple of.
double grain_of(Real term) {
  if (!term.is_point() || !term.is_finite()) return 0;
  if (term.low == 0) return DBL_MAX;
  const auto bits = std::bit_cast<std::uint64_t>(std::fabs(term.low));
  const bool is_power_of_two = bits << 12 == 0;
  return std::fabs(term.low) - (is_power_of_two ? 0 : std::bit_cast<double>(bits & (bits - 1)));
}

class RealSum final : public Reducer {
 public:
  RealSum(double depth, Precision precision) : depth_(depth), precision_(precision) {}

  void add(std::span<const Cell> terms) override {
    double low = 0, high = 0, positive = 0, negative = 0, repeated = 0;
    for (const Cell& cell : terms) {
      const Real term = cell.real;
      if (!term.is_finite()) [[unlikely]] {
        state_.nan |= term.is_nan();
        state_.anything |= term.may_be_nan();
        state_.plus_infinity |= term.low == kInfinity;
        state_.minus_infinity |= term.high == -kInfinity;
      }
      low += term.low;
      high += term.high;
      positive += std::max(term.high, 0.0);
      negative -= std::min(term.low, 0.0);
      if (repeats_.seen(term.high)) repeated += term.largest();
    }
    state_.sum = {state_.sum.low + low, state_.sum.high + high};
    state_.positive += positive;
    state_.negative += negative;
    state_.repeated += repeated;
    for (std::size_t i = 0; i < terms.size() && is_exact(state_); ++i)
      state_.grain = std::min(state_.grain, grain_of(terms[i].real));
  }

  double rounding() const override { return rounding_; }

  Cell finish() override { return {.real = result(std::exchange(state_, {}))}; }

 private:
  struct State {
    Real sum{0, 0};
    double positive = 0, negative = 0, repeated = 0;
    double grain = DBL_MAX;  // each term is a multiple of it, as long as the sum is exact
    bool nan = false, anything = false, plus_infinity = false, minus_infinity = false;
  };

  // Whether the type holds every partial sum, in any order.
  bool is_exact(const State& state) const {
    return state.grain > precision_.least_normal() &&
           std::max(state.positive, state.negative) * precision_.unit() <= state.grain;
  }

  Real result(const State& state) {
    if (state.nan || (state.plus_infinity && state.minus_infinity)) return kOnlyNan;
    const double limit = precision_.greatest() / (1 + depth_ * precision_.unit());
    const bool may_rise = state.positive > limit, may_fall = state.negative > limit;
    if (state.anything || (may_rise && may_fall)) return kAnything;
    if (state.plus_infinity) return {kInfinity, kInfinity};
    if (state.minus_infinity) return {-kInfinity, -kInfinity};
    const double peak = std::max(state.positive, state.negative);
    Real sum = kAnyNumber;
    if (peak < kInfinity) {
      rounding_ = sum_error({depth_, peak, state.sum.largest(), state.repeated}, precision_);
      // An exact sum needs no allowance. It keeps what hides no term, for a kernel that scales as it adds.
      if (is_exact(state)) rounding_ = std::min(rounding_, state.grain / 4);
      sum = {may_fall ? -kInfinity : state.sum.low - rounding_,
             may_rise ? kInfinity : state.sum.high + rounding_};
    }
    // Rounding never changes the sign of terms that all agree.
    return {state.negative == 0 ? std::max(sum.low, 0.0) : sum.low,
            state.positive == 0 ? std::min(sum.high, 0.0) : sum.high};
  }

  double depth_;
  Precision precision_;
  RepeatFinder repeats_;
  double rounding_ = 0;
  State state_;
};

class RealProduct final : public Reducer {
 public:
  RealProduct(std::int64_t length, Precision precision)
      : roundings_(static_cast<double>(std::max<std::int64_t>(length - 1, 0))), precision_(precision) {}

  void add(std::span<const Cell> terms) override {
    for (const Cell& cell : terms) {
      state_.product = multiply(state_.product, cell.real);
      state_.nan |= cell.real.is_nan();
      state_.largest *= std::max(cell.real.largest(), 1.0);
      state_.smallest *= std::min(cell.real.smallest(), 1.0);
    }
  }

  Cell finish() override { return {.real = result(std::exchange(state_, {}))}; }

 private:
  struct State {
    Real product{1, 1};
    double largest = 1, smallest = 1;  // the extremes that a partial product can reach
    bool nan = false;
  };

  Real result(const State& state) const {
    if (state.nan) return kOnlyNan;
    if (precision_.exact() || roundings_ == 0) return state.product;
    const double growth = std::exp(roundings_ * precision_.unit());
    const bool may_overflow = state.largest * growth > precision_.greatest();
    const bool may_underflow = state.smallest < precision_.least_normal() * growth;
    if (state.product.may_be_nan() || (may_overflow && may_underflow)) return kAnything;
    Real product = multiply(state.product, Real{1 / growth, growth});
    if (may_overflow) {
      const double least = std::min(product.smallest(), precision_.greatest() * state.smallest);
      return product.low > 0 ? Real{least, kInfinity} : Real{-kInfinity, -least};
    }
    if (may_underflow) {
      const double lost = roundings_ * precision_.least() * state.largest * growth;
      product = {product.low - lost, product.high + lost};
    }
    return product;
  }

  double roundings_;
  Precision precision_;
  State state_;
};

template <typename Combine>
class Fold final : public Reducer {
 public:
  Fold(Cell identity, Combine combine) : identity_(identity), total_(identity), combine_(combine) {}

  void add(std::span<const Cell> terms) override {
    Cell total = total_;
    for (const Cell& term : terms) total = combine_(total, term);
    total_ = total;
  }

  Cell finish() override { return std::exchange(total_, identity_); }

 private:
  Cell identity_;
  Cell total_;
  Combine combine_;
};

template <typename Combine>
std::unique_ptr<Reducer> fold(Cell identity, Combine combine) {
  return std::make_unique<Fold<Combine>>(identity, combine);
}

template <bool Largest>
std::unique_ptr<Reducer> extreme(DType dtype) {
  constexpr auto pick = [](auto a, auto b) { return Largest ? std::max(a, b) : std::min(a, b); };
  if (is_float(dtype)) {
    const double worst = Largest ? -kInfinity : kInfinity;
    return fold({.real = {worst, worst}}, [=](Cell a, Cell b) -> Cell {
      if (a.real.may_be_nan() || b.real.may_be_nan()) return {.real = nan_result(a.real, b.real)};
      return {.real = {pick(a.real.low, b.real.low), pick(a.real.high, b.real.high)}};
    });
  }
  const std::int64_t worst = Largest ? whole_range(dtype).low : whole_range(dtype).high;
  return fold({.whole = {worst, worst}}, [=](Cell a, Cell b) -> Cell {
    return {.whole = {pick(a.whole.low, b.whole.low), pick(a.whole.high, b.whole.high)}};
  });
}

// The span of the positions that can be the first best.
class BestPosition final : public Reducer {
 public:
  BestPosition(bool largest, bool real) : largest_(largest), real_(real) {}

  void add(std::span<const Cell> terms) override {
    for (const Cell& term : terms) {
      const auto [least, most] = ranks(term);
      if (position_ == 0 || most > certain_) {
        // An earlier rival that reaches no higher than one before it can never be the first that is left.
        if (rivals_.empty() || most > rivals_.back().most) rivals_.push_back({position_, most});
        last_ = position_;
      }
      if (position_ == 0 || least > certain_) certain_ = least;
      while (rivals_.front().most < certain_) rivals_.pop_front();
      ++position_;
    }
  }

  Cell finish() override {
    const Whole span{rivals_.front().position, last_};
    rivals_.clear();
    position_ = 0;
    return {.whole = span};
  }

 private:
  struct Rival {
    std::int64_t position;
    std::int64_t most;
  };

  // Integers in the order of preference, with NaN on top.
  Whole ranks(Cell term) const {
    if (real_ && term.real.may_be_nan()) return order_of(term, true);
    const Whole span = order_of(term, real_);
    return largest_ ? span : Whole{~span.high, ~span.low};
  }

  bool largest_;
  bool real_;
  std::deque<Rival> rivals_;
  std::int64_t certain_ = 0;  // some term so far is at least this good
  std::int64_t position_ = 0;
  std::int64_t last_ = 0;
};

}  // namespace

Whole order_of(Cell cell, bool is_real) {
  if (!is_real) return cell.whole;
  if (cell.real.may_be_nan()) return {cell.real.is_nan() ? INT64_MAX : INT64_MIN, INT64_MAX};
  const auto rank = [](double x) { return std::bit_cast<std::int64_t>(std::fabs(x)) * (x < 0 ? -1 : 1); };
  return {rank(cell.real.low), rank(cell.real.high)};
}

std::unique_ptr<Reducer> make_reducer(Primitive op, DType dtype, std::int64_t length, Precision precision) {
  switch (op) {
    case Primitive::Sum:
      if (is_float(dtype)) return std::make_unique<RealSum>(blocked_depth(length), precision);
      return fold({.whole = {0, 0}}, [=](Cell a, Cell b) -> Cell {
        return {.whole = wrap(dtype, Int128{a.whole.low} + b.whole.low, Int128{a.whole.high} + b.whole.high)};
      });
    case Primitive::Prod:
      if (is_float(dtype)) return std::make_unique<RealProduct>(length, precision);
      return fold({.whole = {1, 1}},
                  [=](Cell a, Cell b) -> Cell { return {.whole = multiply(dtype, a.whole, b.whole)}; });
    case Primitive::Amax:
      return extreme<true>(dtype);
    case Primitive::Amin:
      return extreme<false>(dtype);
    case Primitive::Argmax:
    case Primitive::Argmin:
      return std::make_unique<BestPosition>(op == Primitive::Argmax, is_float(dtype));
    default:
      internal_error("{} is not a reduction", primitive_name(op));
  }
}

std::unique_ptr<Reducer> make_chain_sum(std::int64_t length, Precision precision) {
  return std::make_unique<RealSum>(static_cast<double>(length), precision);
}

}  // namespace autotune::codegen::reference
