// Chooses which config to try next. A strategy sees only the times of the points that were tried.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "tuner/space/random.h"
#include "tuner/space/space.h"
#include "tuner/space/trial.h"
#include "tuner/strategy/untried.h"

namespace autotune::tuner {

// What a trial costs, beside one whose variant is already built.
struct Prices {
  double new_variant = 1;  // below 1 when a core would otherwise idle through a batch of compiles
  const PointSet* built_variants = nullptr;
  const PointSet* broken_variants = nullptr;  // these do not compile
};

class Strategy {
 public:
  Strategy(const Space& space, std::uint64_t seed) : space_(space), random_(seed), untried_(space) {}
  virtual ~Strategy() = default;

  // An allowed point that is new, or nothing when none is left. Several may be out before any is observed.
  std::optional<Point> propose(const Prices& prices = {});
  // Keeps a point that the caller will try unasked from being proposed.
  void reserve(const Point& point);
  // Also takes points that were never proposed, and a better time for one seen before. NaN is a failure.
  void observe(const Point& point, double time_ns);

  // Whether this many trials cover every allowed point.
  bool is_exhausted(std::size_t trials) const {
    return untried_.is_known_empty() && trials >= untried_.taken();
  }
  // Whether a long run of trials with no gain means that little is left to find.
  virtual bool may_stop_early() const { return false; }
  // How many further proposals it is worth having out, to gather enough variants for a batch of compiles.
  virtual int lookahead() const { return 32; }

 protected:
  virtual std::optional<Point> choose(const Prices& prices) = 0;
  virtual void on_taken(const Point& /*point*/) {}
  virtual void on_observed(const Point& /*point*/, double /*time_ns*/) {}

  const Space& space_;
  Random random_;
  Untried untried_;
};

// model, random, exhaustive, anneal
std::vector<std::string> strategy_names();

// Throws BadInput for a name that strategy_names() lacks. The space must outlive the strategy.
std::unique_ptr<Strategy> make_strategy(const std::string& name, const Space& space, std::uint64_t seed,
                                        std::span<const Prior> priors = {});

std::unique_ptr<Strategy> make_model_strategy(const Space& space, std::uint64_t seed,
                                              std::span<const Prior> priors);
std::unique_ptr<Strategy> make_random_strategy(const Space& space, std::uint64_t seed);
std::unique_ptr<Strategy> make_exhaustive_strategy(const Space& space, std::uint64_t seed);
std::unique_ptr<Strategy> make_anneal_strategy(const Space& space, std::uint64_t seed);

}  // namespace autotune::tuner
