#include "tuner/model/hint.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "tuner/model/gaussian_process.h"
#include "tuner/space/statistics.h"

namespace autotune::tuner {
namespace {

constexpr std::size_t kMostLeaders = 256;
constexpr std::size_t kMostSupport = 128;
constexpr float kSupportNoise = 0.05F;

}  // namespace

Hint::Hint(const Space& space, const Encoding& encoding, const Prior& prior, Random& random)
    : covariance_(Covariance::initial(encoding.size(), 0)) {
  std::vector<const Trial*> trials;
  for (const Trial& trial : prior.trials) {
    const auto has_knob = [&](const Knob& knob) { return trial.config.contains(knob.name); };
    // Final times are on a scale of their own.
    if (trial.phase == Phase::Search && std::ranges::any_of(space.knobs(), has_knob))
      trials.push_back(&trial);
  }
  std::ranges::stable_sort(trials, {},
                           [](const Trial* trial) { return trial->ok() ? trial->time_ns : INFINITY; });

  // Several configs may land on one point here, and the fastest speaks for it.
  std::vector<Point> points;
  std::vector<double> times;
  for (const Trial* trial : trials) {
    Point point = space.nearest_point(trial->config);
    if (!known_.emplace(point, 0).second) continue;
    if (trial->ok() && leaders_.size() < kMostLeaders && space.allows(point)) leaders_.push_back(point);
    points.push_back(std::move(point));
    times.push_back(trial->ok() ? trial->time_ns : NAN);
  }
  const std::vector<double> ranks = quantile_ranks(times);
  // By the logarithm, first place is as far from tenth as tenth is from hundredth.
  const double scale = std::log(2.0 + 2 * points.size());
  for (std::size_t i = 0; i < points.size(); ++i) known_[points[i]] = (1 + std::log(ranks[i])) / scale;

  // The best few, and a sample of the rest.
  std::vector<Point> rest(points.begin() + std::min(points.size(), kMostSupport / 4), points.end());
  points.resize(points.size() - rest.size());
  random.shuffle(rest);
  points.insert(points.end(), rest.begin(),
                rest.begin() + std::min(rest.size(), kMostSupport - points.size()));

  covariance_.noise = kSupportNoise;
  GaussianProcess regression(covariance_);
  std::vector<double> targets;
  coefficients_.resize((points.size() + kLanes - 1) / kLanes * kLanes);
  support_.resize(coefficients_.size() * encoding.size());
  for (std::size_t i = 0; i < points.size(); ++i) {
    const Features features = encoding.encode(points[i]);
    regression.add_point(features);
    targets.push_back(known_[points[i]]);
    for (std::size_t f = 0; f < features.size(); ++f)
      support_[(i / kLanes * features.size() + f) * kLanes + i % kLanes] = features[f];
  }
  regression.set_targets(targets);
  for (std::size_t i = 0; i < points.size(); ++i)
    coefficients_[i] = (targets[i] - regression.fitted(i)) / covariance_.noise;
}

float Hint::slowness(const Point& point, const Features& features) const {
  if (const auto found = known_.find(point); found != known_.end()) return found->second;
  float sum = 0;
  std::array<float, kLanes> covariances{};
  for (std::size_t first = 0; first < coefficients_.size(); first += kLanes) {
    covariance_.between(features, support_.data() + first * features.size(), covariances.data());
    sum = std::inner_product(covariances.begin(), covariances.end(), coefficients_.begin() + first, sum);
  }
  return sum;
}

}  // namespace autotune::tuner
