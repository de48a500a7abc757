#include "tuner/strategy/strategy.h"

#include <fmt/format.h>

#include "runtime/base/error.h"

namespace autotune::tuner {

std::optional<Point> Strategy::propose(const Prices& prices) {
  if (untried_.is_known_empty()) return std::nullopt;
  auto point = choose(prices);
  if (point) reserve(*point);
  return point;
}

void Strategy::reserve(const Point& point) {
  untried_.remove(point);
  on_taken(point);
}

void Strategy::observe(const Point& point, double time_ns) {
  reserve(point);
  on_observed(point, std::isfinite(time_ns) && time_ns > 0 ? time_ns : NAN);
}

std::vector<std::string> strategy_names() { return {"model", "random", "exhaustive", "anneal"}; }

std::unique_ptr<Strategy> make_strategy(const std::string& name, const Space& space, std::uint64_t seed,
                                        std::span<const Prior> priors) {
  if (name == "model") return make_model_strategy(space, seed, priors);
  if (name == "random") return make_random_strategy(space, seed);
  if (name == "exhaustive") return make_exhaustive_strategy(space, seed);
  if (name == "anneal") return make_anneal_strategy(space, seed);
  bad_input("unknown strategy '{}': choose from {}", name, fmt::join(strategy_names(), ", "));
}

}  // namespace autotune::tuner
