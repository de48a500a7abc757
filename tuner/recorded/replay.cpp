#include "tuner/recorded/replay.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "runtime/base/error.h"
#include "tuner/space/machine_failure.h"
#include "tuner/strategy/strategy.h"

namespace autotune::tuner {
namespace {

// From the configs themselves, in ascending order, so that every format of one recording replays alike.
std::vector<Knob> knobs_seen(const Recording& recording) {
  const Config& first = recording.trials.at(0).config;
  std::vector<std::set<Value>> seen(first.size());
  for (const Trial& trial : recording.trials) {
    if (!std::ranges::equal(trial.config, first, {}, &Config::value_type::first,
                            &Config::value_type::first)) {
      bad_input("two recorded configs have different knobs: '{}' and '{}'", to_text(first),
                to_text(trial.config));
    }
    std::size_t k = 0;
    for (const auto& entry : trial.config) seen[k++].insert(entry.second);
  }
  std::vector<Knob> knobs;
  for (const auto& entry : first) {
    const std::set<Value>& values = seen[knobs.size()];
    knobs.push_back({entry.first, KnobKind::Variant, {values.begin(), values.end()}});
  }
  return knobs;
}

}  // namespace

RecordedProblem::RecordedProblem(const Recording& recording) {
  std::vector<Knob> knobs = knobs_seen(recording);
  std::vector<Point> points;
  PointSet untested;
  for (const Trial& trial : recording.trials) {
    Point point;
    for (const auto& entry : trial.config) {
      Knob& knob = knobs[point.size()];
      point.push_back(std::ranges::lower_bound(knob.values, entry.second) - knob.values.begin());
      if (trial.is_default) knob.initial = point.back();
    }
    has_default_ |= trial.is_default;
    const Outcome outcome{trial.verdict.status, trial.ok() ? trial.time_ns : NAN};
    const auto [kept, is_new] = outcomes_.try_emplace(point, outcome);
    if (is_new) points.push_back(std::move(point));
    if (is_machines_failure(trial.verdict)) {
      if (is_new) untested.insert(kept->first);
    } else if (untested.erase(kept->first) > 0 || !trial.ok()) {
      kept->second = outcome;
    }
  }
  for (const auto& entry : outcomes_) optimum_ns_ = std::fmin(optimum_ns_, entry.second.time_ns);
  std::ranges::sort(points);  // a file's order may give its winners away
  space_ = Space::of_points(std::move(knobs), std::move(points));
}

std::vector<Build> RecordedProblem::compile(std::span<const Config> configs, BuildMode /*mode*/) {
  return std::vector<Build>(configs.size(), Build{.id = 0});
}

Verdict RecordedProblem::verify(const Candidate& candidate) {
  return {outcomes_.at(*space_.point(candidate.config)).status};
}

Timing RecordedProblem::time(const Candidate& candidate, const TimingRequest& plan) {
  return {{}, std::vector(plan.samples, recorded_ns(*space_.point(candidate.config)))};
}

ReplayResult replay(const RecordedProblem& problem, const ReplayOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const Space& space = problem.space();
  const auto strategy = make_strategy(options.strategy, space, options.seed, options.priors);
  Random random(~options.seed);
  ReplayResult result;
  double best_seen_ns = INFINITY;
  double best_ns = NAN;
  for (; result.trials < options.trials; ++result.trials) {
    if (options.cancelled && options.cancelled()) fail(ErrorKind::Interrupted, "interrupted");
    const auto point =
        result.trials == 0 && problem.has_default() ? space.default_point() : strategy->propose();
    if (!point) break;
    const double seen_ns = problem.recorded_ns(*point) * std::exp(options.noise * random.normal());
    strategy->observe(*point, seen_ns);
    result.failed += std::isnan(seen_ns);
    if (seen_ns < best_seen_ns) {
      best_seen_ns = seen_ns;
      best_ns = problem.recorded_ns(*point);
      result.config = space.config(*point);
    }
    result.history_ns.push_back(best_ns);
  }
  result.propose_seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace autotune::tuner
