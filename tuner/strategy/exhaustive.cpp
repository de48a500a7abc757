// Walks the space in order, finishing one variant's tilings before the next variant.
#include "tuner/strategy/strategy.h"

namespace autotune::tuner {
namespace {

// Past this many forbidden points in a row, a sampled point is quicker to find than the next in order.
constexpr int kLongestGap = 100'000;

class ExhaustiveStrategy : public Strategy {
 public:
  ExhaustiveStrategy(const Space& space, std::uint64_t seed)
      : Strategy(space, seed), cursor_(space.knobs().size()) {}

  int lookahead() const override { return 4096; }

 private:
  std::optional<Point> choose(const Prices& /*prices*/) override {
    if (const auto* listed = untried_.listed()) {
      while (next_ < listed->size() && !untried_.contains((*listed)[next_])) ++next_;
      return next_ < listed->size() ? std::optional((*listed)[next_]) : std::nullopt;
    }
    for (int gap = 0; gap < kLongestGap && !walked_all_; ++gap) {
      if (untried_.contains(cursor_)) return cursor_;
      walked_all_ = !space_.advance(cursor_);
    }
    return walked_all_ ? std::nullopt : untried_.draw(random_);
  }

  std::size_t next_ = 0;
  Point cursor_;
  bool walked_all_ = false;
};

}  // namespace

std::unique_ptr<Strategy> make_exhaustive_strategy(const Space& space, std::uint64_t seed) {
  return std::make_unique<ExhaustiveStrategy>(space, seed);
}

}  // namespace autotune::tuner
