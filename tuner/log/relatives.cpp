#include "tuner/log/relatives.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "tuner/space/machine_failure.h"

namespace autotune::tuner {
namespace {

// Distances count doublings of a tensor's extent.
constexpr double kOtherThreads = 1;
constexpr double kOtherDevice = 2;
constexpr double kOtherOp = 8;
constexpr double kLeastSharedKnobs = 0.5;
constexpr int kFewestUsefulTrials = 2;
constexpr double kFarthestLesson = 1.01;  // in any one extent
constexpr double kClearLesson = 0.95;

double share_of_knobs(const Subject& ours, const Subject& theirs) {
  const double shared = std::ranges::count_if(ours.knobs, [&](const Knob& knob) {
    return std::ranges::count(theirs.knobs, knob.name, &Knob::name) > 0;
  });
  return shared == 0 ? 0 : shared / (ours.knobs.size() + theirs.knobs.size() - shared);
}

double doublings(double a, double b) { return std::abs(std::log2(std::max(a, 1.0) / std::max(b, 1.0))); }

double size_distance(const std::vector<double>& ours, const std::vector<double>& theirs) {
  if (ours.empty() || theirs.empty()) return 0;
  if (ours.size() != theirs.size()) return doublings(std::ranges::max(ours), std::ranges::max(theirs)) + 1;
  return std::inner_product(ours.begin(), ours.end(), theirs.begin(), 0.0, std::plus(), doublings) /
         ours.size();
}

// Infinite for a search that has nothing to teach.
double subject_distance(const Subject& ours, const Subject& theirs) {
  const double shared = share_of_knobs(ours, theirs);
  const bool is_kin = (!ours.op_id.empty() && ours.op_id == theirs.op_id) ||
                      (!ours.family.empty() && ours.family == theirs.family);
  if (ours.key == theirs.key || shared == 0 || (!is_kin && shared < kLeastSharedKnobs)) return INFINITY;
  return size_distance(ours.sizes, theirs.sizes) + (ours.threads == theirs.threads ? 0 : kOtherThreads) +
         (ours.target == theirs.target ? 0 : kOtherDevice) + (is_kin ? 0 : kOtherOp) +
         kOtherOp * (1 - shared);
}

double greatest_distance(const std::vector<double>& ours, const std::vector<double>& theirs) {
  if (ours.size() != theirs.size()) return INFINITY;
  const auto greater = [](double a, double b) { return std::max(a, b); };
  return std::inner_product(ours.begin(), ours.end(), theirs.begin(), 0.0, greater, doublings);
}

// The winner and the default of the last final round, if it had both.
std::optional<std::pair<Trial, Trial>> last_outcome(std::vector<Trial> trials) {
  std::erase_if(trials, [](const Trial& trial) {
    return trial.phase != Phase::Final || !trial.ok() || was_starved(trial.verdict);
  });
  if (trials.empty()) return std::nullopt;
  std::erase_if(trials, [run = trials.back().run](const Trial& trial) { return trial.run != run; });
  const auto usual = std::ranges::find_if(trials, &Trial::is_default);
  if (usual == trials.end()) return std::nullopt;
  return std::pair(std::ranges::min(trials, {}, &Trial::time_ns), *usual);
}

}  // namespace

std::optional<Point> learnt_default(const Log& log, const Subject& subject, const Space& space) {
  std::vector<Subject> others = log.subjects();
  const auto distance = [&](const Subject& other) { return greatest_distance(subject.sizes, other.sizes); };
  std::erase_if(others, [&](const Subject& other) {
    return subject.family.empty() || other.family != subject.family || other.target != subject.target ||
           other.threads != subject.threads || distance(other) > kFarthestLesson;
  });
  std::ranges::reverse(others);  // the newest wins a tie
  std::ranges::stable_sort(others, {}, distance);
  for (const Subject& other : others) {
    const auto outcome = last_outcome(log.trials(other.key));
    if (!outcome) continue;
    const auto& [winner, usual] = *outcome;
    if (winner.time_ns > kClearLesson * usual.time_ns) return std::nullopt;
    Point point = space.default_point();
    for (std::size_t k = 0; k < point.size(); ++k) {
      const Knob& knob = space.knobs()[k];
      const auto won = winner.config.find(knob.name), was = usual.config.find(knob.name);
      if (won == winner.config.end() || was == usual.config.end() || won->second == was->second) continue;
      if (const auto value = std::ranges::find(knob.values, won->second); value != knob.values.end())
        point[k] = value - knob.values.begin();
    }
    return space.allows(point) ? std::optional(space.canonical(point)) : std::nullopt;
  }
  return std::nullopt;
}

std::vector<Prior> find_relatives(const Log& log, const Subject& subject, int limit) {
  const std::vector<Subject> others = log.subjects();
  std::vector<std::pair<double, const Subject*>> nearest;
  for (const Subject& other : others) {
    if (const double distance = subject_distance(subject, other); std::isfinite(distance))
      nearest.emplace_back(distance, &other);
  }
  std::ranges::reverse(nearest);  // the newest wins a tie
  std::ranges::stable_sort(nearest, {}, &std::pair<double, const Subject*>::first);

  std::vector<Prior> priors;
  for (const auto& [distance, other] : nearest) {
    if (priors.size() >= limit) break;
    Prior prior{log.trials(other->key)};
    std::erase_if(prior.trials, [](const Trial& trial) { return was_starved(trial.verdict); });
    const bool is_predecessor = priors.empty() && !subject.op_id.empty() && other->op_id == subject.op_id &&
                                other->sizes == subject.sizes;
    if (!is_predecessor)
      std::erase_if(prior.trials, [](const Trial& trial) { return trial.phase == Phase::Final; });
    if (std::ranges::count_if(prior.trials, &Trial::ok) >= kFewestUsefulTrials)
      priors.push_back(std::move(prior));
  }
  return priors;
}

}  // namespace autotune::tuner
