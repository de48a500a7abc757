#include "tuner/strategy/structure_race.h"

#include <algorithm>
#include <cmath>

namespace autotune::tuner {
namespace {

// Tuning seldom gains a structure more than this.
constexpr double kWidestGap = 1.3;

}  // namespace

StructureRace::StructureRace(const Space& space) : knobs_(space.guide().structural_knobs), best_ns_(NAN) {
  for (const Point& opening : space.guide().openings) {
    const auto is_like = [&](const Runner& runner) { return shares_structure(runner.opening, opening); };
    if (std::ranges::none_of(runners_, is_like)) runners_.push_back({space.canonical(opening), NAN});
  }
}

bool StructureRace::shares_structure(const Point& a, const Point& b) const {
  return std::ranges::all_of(knobs_, [&](std::size_t k) { return a[k] == b[k]; });
}

bool StructureRace::is_running(const Runner& runner) const {
  return !(runner.best_ns > kWidestGap * best_ns_);
}

// A point from elsewhere, such as another search's winner, enters its structure.
void StructureRace::note_result(const Point& point, double time_ns) {
  const auto found = std::ranges::find_if(
      runners_, [&](const Runner& runner) { return shares_structure(runner.opening, point); });
  Runner& runner = found != runners_.end() ? *found : runners_.emplace_back(Runner{point, NAN});
  runner.best_ns = std::fmin(runner.best_ns, time_ns);
  best_ns_ = std::fmin(best_ns_, time_ns);
}

bool StructureRace::is_in(const Point& point) const {
  return knobs_.empty() || std::ranges::any_of(runners_, [&](const Runner& runner) {
           return is_running(runner) && shares_structure(runner.opening, point);
         });
}

Point StructureRace::into_race(Point point, Random& random) const {
  if (is_in(point) || runners_.empty()) return point;
  const Runner* runner = nullptr;
  while (runner == nullptr || !is_running(*runner)) runner = &runners_[random.below(runners_.size())];
  for (const std::size_t k : knobs_) point[k] = runner->opening[k];
  return point;
}

}  // namespace autotune::tuner
