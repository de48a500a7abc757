// Simulated annealing over single-knob changes, in cycles, since the length of the search is not known.
#include <cmath>

#include "tuner/strategy/strategy.h"

namespace autotune::tuner {
namespace {

// A temperature is the slowdown, as a logarithm, that is accepted with probability 1/e.
constexpr double kHottest = 0.2;
constexpr double kColdest = 0.005;
constexpr int kCycleTrials = 64;
constexpr int kWarmUpTrials = 5;
constexpr int kAttemptsPerDistance = 64;

class AnnealStrategy : public Strategy {
 public:
  using Strategy::Strategy;

 private:
  std::optional<Point> choose(const Prices& /*prices*/) override {
    if (observed_ < kWarmUpTrials || !current_) return untried_.draw(random_);
    for (int distance = 1; distance <= 3; ++distance) {
      for (int attempt = 0; attempt < kAttemptsPerDistance; ++attempt) {
        Point point = *current_;
        for (int change = 0; change < distance; ++change) mutate(space_, point, random_);
        if (untried_.contains(point)) return point;
      }
    }
    return untried_.draw(random_);
  }

  void on_observed(const Point& point, double time_ns) override {
    const double phase = static_cast<double>(observed_++ % kCycleTrials) / kCycleTrials;
    if (std::isnan(time_ns)) return;
    const double temperature = kHottest * std::pow(kColdest / kHottest, phase);
    if (!current_ || random_.uniform() < std::exp(-std::log(time_ns / current_ns_) / temperature)) {
      current_ = point;
      current_ns_ = time_ns;
    }
  }

  int observed_ = 0;
  std::optional<Point> current_;
  double current_ns_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> make_anneal_strategy(const Space& space, std::uint64_t seed) {
  return std::make_unique<AnnealStrategy>(space, seed);
}

}  // namespace autotune::tuner
