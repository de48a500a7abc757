// Bayesian optimisation: tries the candidate with the most expected improvement for its price.
//
// The candidates are a pool of bounded size. A small space fits in it whole. In a larger one the least
// promising keep giving way to neighbours of the best trials and of the most promising, and to random points.
#include <algorithm>
#include <numeric>

#include "tuner/model/surrogate.h"
#include "tuner/strategy/strategy.h"
#include "tuner/strategy/structure_race.h"

namespace autotune::tuner {
namespace {

constexpr std::size_t kPoolSize = 2048;
constexpr std::size_t kTurnover = 96;  // new candidates for each proposal
constexpr std::size_t kParents = 8;
constexpr std::size_t kMostValuesPerKnob = 16;  // of a leader's neighbours
constexpr int kDrawEffortPerCandidate = 24;
constexpr std::size_t kOpeningTrials = 6;
constexpr std::size_t kControlTrials[] = {3, 8, 13};
constexpr std::size_t kMostOldWinners = 5;
constexpr double kChanceOutOfRace = 1e-6;
constexpr double kUnaffordable = 1e6;

// The finalists of the prior's last run, fastest first.
std::vector<Point> old_winners(const Space& space, const Prior& prior) {
  std::vector<const Trial*> finalists;
  for (const Trial& trial : prior.trials) {
    if (trial.phase != Phase::Final || !trial.ok()) continue;
    if (!finalists.empty() && finalists.back()->run != trial.run) finalists.clear();
    finalists.push_back(&trial);
  }
  std::ranges::stable_sort(finalists, {}, &Trial::time_ns);
  std::erase_if(finalists, [](const Trial* trial) { return trial->is_default; });  // every search tries it
  std::vector<Point> points(std::min(finalists.size(), kMostOldWinners));
  for (std::size_t i = 0; i < points.size(); ++i) points[i] = space.nearest_point(finalists[i]->config);
  return points;
}

class ModelStrategy : public Strategy {
 public:
  ModelStrategy(const Space& space, std::uint64_t seed, std::span<const Prior> priors)
      : Strategy(space, seed), surrogate_(space, priors, random_), race_(space) {
    const auto* listed = untried_.listed();
    holds_whole_space_ = listed != nullptr && listed->size() <= kPoolSize;
    std::vector<Point> points;
    if (holds_whole_space_) {
      std::ranges::copy_if(*listed, std::back_inserter(points),
                           [&](const Point& point) { return space.canonical(point) == point; });
      random_.shuffle(points);  // so that ties favour no corner
      pooled_.insert(points.begin(), points.end());
    } else {
      for (const Hint& hint : surrogate_.hints()) {
        for (const Point& point : hint.leaders()) offer(point, points);
      }
      offer_random(kPoolSize, points);
    }
    place(points);
    if (!priors.empty()) hinted_winners_ = old_winners(space, priors.front());
    for (const Hint& hint : surrogate_.hints()) hinted_winners_.push_back(hint.leaders().front());
    for (const Point& opening : space.guide().openings) hinted_winners_.push_back(space.canonical(opening));
  }

  bool may_stop_early() const override { return true; }
  int lookahead() const override { return 0; }

 private:
  struct Slot {
    Point point;
    Point variant;
    double promise = 0;
    bool is_taken = false;
  };

  std::optional<Point> choose(const Prices& prices) override {
    if (auto winner = next_hinted_winner(prices)) return winner;
    const bool is_blind = chooses_blindly();
    if (!holds_whole_space_ && !is_blind) turn_over();
    const std::vector<double> promise = is_blind ? std::vector<double>() : surrogate_.promise();
    const Slot* best = nullptr;
    double best_value = -1;
    for (std::size_t i = 0; i < pool_.size(); ++i) {
      Slot& slot = pool_[i];
      if (slot.is_taken) continue;
      const double chance = race_.is_in(slot.point) ? 1 : kChanceOutOfRace;
      if (!is_blind) slot.promise = promise[i] * chance;
      const double worth = is_blind ? chance / (1e-9 + random_.uniform()) : slot.promise;
      if (worth / std::min(1.0, prices.new_variant) <= best_value) continue;
      if (const double value = worth / price_of(slot.variant, prices); value > best_value) {
        best_value = value;
        best = &slot;
      }
    }
    return best != nullptr ? best->point : untried_.draw(random_);
  }

  static double price_of(const Point& variant, const Prices& prices) {
    if (prices.broken_variants != nullptr && prices.broken_variants->contains(variant)) return INFINITY;
    return prices.built_variants != nullptr && prices.built_variants->contains(variant) ? 1
                                                                                        : prices.new_variant;
  }

  // A cold search opens at random. A warm one makes a few random trials too: only beside those does a
  // misleading hint look bad.
  bool chooses_blindly() const {
    const std::size_t started = surrogate_.started();
    if (!surrogate_.hints().empty()) return std::ranges::count(kControlTrials, started) > 0;
    return started < kOpeningTrials || leaders_.empty();
  }

  std::optional<Point> next_hinted_winner(const Prices& prices) {
    while (hints_followed_ < hinted_winners_.size() && prices.new_variant < kUnaffordable) {
      const Point& winner = hinted_winners_[hints_followed_++];
      if (untried_.contains(winner) && std::isfinite(price_of(space_.variant_of(winner), prices)))
        return winner;
    }
    return std::nullopt;
  }

  void on_taken(const Point& point) override {
    surrogate_.note_started(point);
    if (pooled_.erase(point) > 0) std::ranges::find(pool_, point, &Slot::point)->is_taken = true;
  }

  void on_observed(const Point& point, double time_ns) override {
    surrogate_.note_result(point, time_ns);
    race_.note_result(point, time_ns);
    leaders_ = surrogate_.fastest(kParents);
  }

  void offer(const Point& any, std::vector<Point>& points) {
    const Point point = space_.canonical(race_.into_race(any, random_));
    if (!pooled_.contains(point) && untried_.contains(point)) points.push_back(*pooled_.insert(point).first);
  }

  void offer_random(std::size_t total, std::vector<Point>& points) {
    int effort = (total - std::min(total, points.size())) * kDrawEffortPerCandidate;
    while (points.size() < total && effort > 0) {
      if (const auto point = untried_.draw_within(random_, effort)) offer(*point, points);
    }
  }

  void offer_neighbours(const Point& centre, std::vector<Point>& points) {
    for (std::size_t k = 0; k < centre.size(); ++k) {
      const std::size_t count = space_.knobs()[k].values.size();
      Point point = centre;
      for (std::size_t i = 0; i < std::min(count, kMostValuesPerKnob); ++i) {
        // A long knob offers the values beside the present one, and a sample of the others.
        point[k] = count <= kMostValuesPerKnob ? i
                   : i < 5                     ? (centre[k] + count + i - 2) % count
                                               : random_.below(count);
        offer(point, points);
      }
    }
  }

  void turn_over() {
    std::vector<Point> points;
    if (!leaders_.empty() && surrounded_.insert(leaders_.front()).second)
      offer_neighbours(leaders_.front(), points);

    std::vector<Point> parents = leaders_;
    for (const std::size_t i : first_slots(kParents, std::greater())) parents.push_back(pool_[i].point);
    for (std::size_t attempt = 0;
         attempt < 4 * kTurnover && points.size() < kTurnover * 3 / 4 && !parents.empty(); ++attempt) {
      Point child = parents[random_.below(parents.size())];
      do {
        mutate(space_, child, random_);
      } while (random_.below(2) == 0);
      offer(child, points);
    }
    offer_random(kTurnover, points);
    place(points);
  }

  template <typename Order>
  std::vector<std::size_t> first_slots(std::size_t count, Order order) const {
    std::vector<std::pair<double, std::size_t>> ranked;
    ranked.reserve(pool_.size());
    for (const Slot& slot : pool_) ranked.emplace_back(slot.is_taken ? -1 : slot.promise, ranked.size());
    count = std::min(count, ranked.size());
    std::partial_sort(ranked.begin(), ranked.begin() + count, ranked.end(), order);
    std::vector<std::size_t> slots(count);
    for (std::size_t i = 0; i < count; ++i) slots[i] = ranked[i].second;
    return slots;
  }

  // Fills the pool, and then replaces its least promising candidates.
  void place(std::vector<Point>& points) {
    const std::size_t room = std::min(points.size(), kPoolSize - pool_.size());
    std::vector<std::size_t> slots = first_slots(points.size() - room, std::less());
    for (const std::size_t i : slots) pooled_.erase(pool_[i].point);
    for (std::size_t i = 0; i < room; ++i) slots.push_back(pool_.size() + i);
    pool_.resize(pool_.size() + room);
    for (; points.size() > slots.size(); points.pop_back()) pooled_.erase(points.back());
    for (std::size_t i = 0; i < slots.size(); ++i)
      pool_[slots[i]] = {points[i], space_.variant_of(points[i])};
    surrogate_.place_candidates(slots, points);
  }

  Surrogate surrogate_;
  StructureRace race_;
  bool holds_whole_space_ = false;
  std::vector<Slot> pool_;
  PointSet pooled_;  // the pool's points that are not taken
  std::vector<Point> leaders_;
  PointSet surrounded_;  // leaders whose neighbours have been offered
  std::vector<Point> hinted_winners_;
  std::size_t hints_followed_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> make_model_strategy(const Space& space, std::uint64_t seed,
                                              std::span<const Prior> priors) {
  return std::make_unique<ModelStrategy>(space, seed, priors);
}

}  // namespace autotune::tuner
