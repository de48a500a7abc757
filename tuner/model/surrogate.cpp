#include "tuner/model/surrogate.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "tuner/space/statistics.h"

namespace autotune::tuner {
namespace {

constexpr std::size_t kMostHints = 3;
constexpr std::size_t kFirstFit = 12;
constexpr double kRefitGrowth = 1.3;
// These bound the cost of a proposal, however long the search.
constexpr std::size_t kMostFittedPoints = 112;
constexpr std::size_t kMostRebuiltPoints = 208;
constexpr std::size_t kLongestRebuildGap = 80;
constexpr double kHintedSlope = 6;  // believed at first: a hint's best is this many deviations ahead
// The model is surer than it should be about places that it has not seen.
constexpr double kOptimism = 2.5;
constexpr double kWeightOfSpeed = 3;  // beside that of a rank

std::vector<Hint> make_hints(const Space& space, const Encoding& encoding, std::span<const Prior> priors,
                             Random& random) {
  std::vector<Hint> hints;
  for (const Prior& prior : priors) {
    if (hints.size() == kMostHints) break;
    if (Hint hint(space, encoding, prior, random); !hint.is_empty()) hints.push_back(std::move(hint));
  }
  return hints;
}

// Not times: one config that is 100 times slower would be all that the model explains. A rank orders the slow
// configs, and the share of the best speed says how far ahead the fast ones are. Standardised; lower is
// better.
std::vector<double> standard_scores(const std::vector<double>& times) {
  double best = NAN;
  for (const double time : times) best = std::fmin(best, time);
  std::vector<double> scores = quantile_ranks(times);
  for (std::size_t i = 0; i < times.size(); ++i)
    scores[i] -= std::isnan(times[i]) ? 0 : kWeightOfSpeed * best / times[i];
  const double mean =
      std::accumulate(scores.begin(), scores.end(), 0.0) / std::max<std::size_t>(scores.size(), 1);
  double variance = 1e-9;
  for (const double score : scores) variance += (score - mean) * (score - mean) / scores.size();
  for (double& score : scores) score = (score - mean) / std::sqrt(variance);
  return scores;
}

double expected_improvement(double lead, double deviation) {
  const double z = lead / deviation;
  // Far out the exact form cancels to nothing; this tail keeps the order.
  if (z < -6) return deviation * 1.5e-10 / (1 + std::pow(z + 6, 4) - z - 6);
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + density);
}

}  // namespace

Surrogate::Surrogate(const Space& space, std::span<const Prior> priors, Random& random)
    : random_(random),
      encoding_(space),
      hints_(make_hints(space, encoding_, priors, random)),
      process_(Covariance::initial(encoding_.size() + hints_.size(), hints_.size())),
      next_rebuild_(kFirstFit) {}

// Each hint is one more feature, with a slope of its own: the trials decide how far it is believed.
Features Surrogate::features_of(const Point& point) const {
  const Features own = encoding_.encode(point);
  Features features = own;
  for (const Hint& hint : hints_) features.push_back(hint.slowness(point, own));
  return features;
}

double Surrogate::hinted_mean(const Features& features) const {
  if (hints_.empty()) return 0;
  return kHintedSlope * std::accumulate(features.end() - hints_.size(), features.end(), 0.0) / hints_.size();
}

void Surrogate::note_started(const Point& point) {
  if (record_of_.emplace(point, records_.size()).second) records_.push_back({point, features_of(point)});
}

void Surrogate::note_result(const Point& point, double time_ns) {
  Record& record = records_[record_of_.at(point)];
  record.is_done = true;
  record.time_ns = time_ns;
}

std::vector<Point> Surrogate::fastest(std::size_t count) const {
  std::vector<const Record*> timed;
  for (const Record& record : records_) {
    if (!std::isnan(record.time_ns)) timed.push_back(&record);
  }
  count = std::min(count, timed.size());
  std::ranges::partial_sort(timed, timed.begin() + count, {},
                            [](const Record* record) { return std::pair(record->time_ns, record); });
  std::vector<Point> points;
  points.reserve(count);
  for (std::size_t i = 0; i < count; ++i) points.push_back(timed[i]->point);
  return points;
}

// The process models what the hints leave unexplained.
std::vector<double> Surrogate::targets(std::span<const std::size_t> records) const {
  std::vector<double> times;
  double hinted = 0;
  for (const std::size_t r : records) {
    if (!records_[r].is_done) continue;
    times.push_back(records_[r].time_ns);
    hinted += hinted_mean(records_[r].features);
  }
  const std::vector<double> scores = standard_scores(times);
  std::vector<double> targets;
  std::size_t next = 0;
  for (const std::size_t r : records) {
    const Record& record = records_[r];
    targets.push_back(record.is_done ? scores[next++] - hinted_mean(record.features) + hinted / times.size()
                                     : NAN);
  }
  return targets;
}

// The fastest half, and a sample of the rest. Trials under way come first.
std::vector<std::size_t> Surrogate::representative_records(std::size_t count) {
  std::vector<std::size_t> order(records_.size());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() <= count) return order;
  std::ranges::stable_sort(order, {}, [&](std::size_t r) {
    const Record& record = records_[r];
    return !record.is_done ? 0 : std::isnan(record.time_ns) ? INFINITY : record.time_ns;
  });
  for (std::size_t i = count / 2; i < count; ++i)
    std::swap(order[i], order[i + random_.below(order.size() - i)]);
  order.resize(count);
  std::ranges::sort(order);
  return order;
}

void Surrogate::rebuild() {
  std::vector<std::size_t> fitted = representative_records(kMostFittedPoints);
  std::erase_if(fitted, [&](std::size_t r) { return !records_[r].is_done; });
  std::vector<Features> points;
  points.reserve(fitted.size());
  for (const std::size_t r : fitted) points.push_back(records_[r].features);
  Covariance covariance = process_.covariance();
  fit_covariance(covariance, points, targets(fitted));

  process_ = GaussianProcess(std::move(covariance));
  modelled_ = representative_records(kMostRebuiltPoints);
  for (const std::size_t r : modelled_) process_.add_point(records_[r].features);
  std::vector<std::size_t> slots(candidates_.size());
  std::iota(slots.begin(), slots.end(), 0);
  process_.place_candidates(slots, candidates_);
  considered_ = records_.size();
  next_rebuild_ = std::min<std::size_t>(considered_ * kRefitGrowth, considered_ + kLongestRebuildGap);
}

void Surrogate::place_candidates(std::span<const std::size_t> slots, std::span<const Point> points) {
  std::vector<Features> features;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    features.push_back(features_of(points[i]));
    if (candidates_.size() <= slots[i]) candidates_.resize(slots[i] + 1);
    candidates_[slots[i]] = features.back();
  }
  process_.place_candidates(slots, features);
}

std::vector<double> Surrogate::promise() {
  if (records_.size() >= next_rebuild_) rebuild();
  for (; considered_ < records_.size(); ++considered_) {
    modelled_.push_back(considered_);
    process_.add_point(records_[considered_].features);
  }
  process_.set_targets(targets(modelled_));

  // The mark to beat is the best fitted value: the best measured one is partly luck.
  double best = modelled_.empty() ? 0 : INFINITY;
  for (std::size_t i = 0; i < modelled_.size(); ++i)
    best = std::min(best, process_.fitted(i) + hinted_mean(records_[modelled_[i]].features));
  const std::vector<Prediction> predictions = process_.predict();
  std::vector<double> promise(candidates_.size());
  for (std::size_t slot = 0; slot < promise.size(); ++slot) {
    promise[slot] = expected_improvement(best - predictions[slot].mean - hinted_mean(candidates_[slot]),
                                         kOptimism * predictions[slot].deviation);
  }
  return promise;
}

}  // namespace autotune::tuner
