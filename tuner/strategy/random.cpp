// Draws untried points evenly: the baseline for the other strategies.
#include "tuner/strategy/strategy.h"

namespace autotune::tuner {
namespace {

class RandomStrategy : public Strategy {
 public:
  using Strategy::Strategy;

 private:
  std::optional<Point> choose(const Prices& /*prices*/) override { return untried_.draw(random_); }
};

}  // namespace

std::unique_ptr<Strategy> make_random_strategy(const Space& space, std::uint64_t seed) {
  return std::make_unique<RandomStrategy>(space, seed);
}

}  // namespace autotune::tuner
