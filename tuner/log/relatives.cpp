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

}  // namespace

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
