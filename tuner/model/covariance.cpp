#include "tuner/model/covariance.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace autotune::tuner {
namespace {

// The distance between opposite corners of a space. Fixing it keeps neighbours informative in many
// dimensions.
constexpr float kInitialDiameter = 3.3F;
constexpr float kInitialNoise = 0.01F;
constexpr float kLeastNoise = 1e-3F;
constexpr float kSlopeVariance = 9;
// The priors' deviations, in logarithms. A few dozen trials say little about a dozen weights.
constexpr double kWeightSpread = 0.8;
constexpr double kNoiseSpread = 2;
constexpr int kFitSteps = 6;

float feature_gap(float a, float b) { return std::min(std::abs(a - b), 1.0F); }

// e^-x for x >= 0, as a power of a short series, so that it vectorises.
float decay(float x) {
  const float t = x / 8;
  float y =
      1 / (1 + t * (1 + t * (1 / 2.0F + t * (1 / 6.0F + t * (1 / 24.0F + t * (1 / 120.0F + t / 720.0F))))));
  for (int i = 0; i < 3; ++i) y = std::max(y * y, 1e-12F);
  return y;
}

float likeness(const Covariance& covariance, const Features& a, const Features& b) {
  float distance = 0;
  for (std::size_t f = 0; f < a.size(); ++f) distance += covariance.weights[f] * feature_gap(a[f], b[f]);
  return decay(distance);
}

// Gauss-Jordan in place, which needs no pivoting on a positive definite matrix.
void invert(std::vector<double>& matrix, std::size_t n) {
  std::vector<double> pivot_row(n);
  for (std::size_t p = 0; p < n; ++p) {
    const double scale = 1 / matrix[p * n + p];
    matrix[p * n + p] = 1;
    for (std::size_t j = 0; j < n; ++j) pivot_row[j] = matrix[p * n + j] *= scale;
    for (std::size_t i = 0; i < n; ++i) {
      if (i == p) continue;
      double* row = &matrix[i * n];
      const double factor = row[p];
      row[p] = 0;
      for (std::size_t j = 0; j < n; ++j) row[j] -= factor * pivot_row[j];
    }
  }
}

// Of the log likelihood, with the signal's variance at its best: by each weight's logarithm, then the
// noise's.
std::vector<double> likelihood_gradient(const Covariance& covariance, std::span<const Features> points,
                                        std::span<const double> targets) {
  const std::size_t n = points.size();
  std::vector<double> inverse(n * n);
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j <= i; ++j)
      inverse[i * n + j] = inverse[j * n + i] = covariance.between(points[i], points[j]);
    inverse[i * n + i] += covariance.noise;
  }
  invert(inverse, n);
  std::vector<double> alpha(n);
  double variance = 1e-9;
  for (std::size_t i = 0; i < n; ++i) {
    for (std::size_t j = 0; j < n; ++j) alpha[i] += inverse[i * n + j] * targets[j];
    variance += alpha[i] * targets[i] / n;
  }

  std::vector<double> gradient(covariance.weights.size() + 1);
  for (std::size_t i = 0; i < n; ++i) {
    const auto sensitivity = [&](std::size_t j) {
      return alpha[i] * alpha[j] / variance - inverse[i * n + j];
    };
    gradient.back() += sensitivity(i) * covariance.noise / 2;
    for (std::size_t j = 0; j < i; ++j) {
      const double factor = sensitivity(j) * likeness(covariance, points[i], points[j]);
      for (std::size_t f = 0; f < covariance.weights.size(); ++f) {
        gradient[f] -= factor * covariance.weights[f] * feature_gap(points[i][f], points[j][f]);
      }
    }
  }
  return gradient;
}

}  // namespace

Covariance Covariance::initial(std::size_t features, std::size_t trends) {
  return {std::vector<float>(features, kInitialDiameter / std::max<std::size_t>(features, 4)), kInitialNoise,
          trends};
}

float Covariance::between(const Features& a, const Features& b) const {
  float covariance = likeness(*this, a, b);
  for (std::size_t f = a.size() - trends; f < a.size(); ++f) covariance += kSlopeVariance * a[f] * b[f];
  return covariance;
}

void Covariance::between(const Features& a, const float* block, float* out) const {
  std::array<float, kLanes> sums{};
  for (std::size_t f = 0; f < a.size(); ++f) {
    for (std::size_t i = 0; i < kLanes; ++i) sums[i] += weights[f] * feature_gap(a[f], block[f * kLanes + i]);
  }
  for (float& sum : sums) sum = decay(sum);
  for (std::size_t f = a.size() - trends; f < a.size(); ++f) {
    const float slope = kSlopeVariance * a[f];
    for (std::size_t i = 0; i < kLanes; ++i) sums[i] += slope * block[f * kLanes + i];
  }
  std::ranges::copy(sums, out);
}

// Resilient propagation: it follows only the gradient's signs, so a few steps are safe at any scale.
void fit_covariance(Covariance& covariance, std::span<const Features> points,
                    std::span<const double> targets) {
  const Covariance prior = Covariance::initial(covariance.weights.size(), covariance.trends);
  std::vector<double> moves(covariance.weights.size() + 1);
  for (int step = 0; step < kFitSteps; ++step) {
    const std::vector<double> gradient = likelihood_gradient(covariance, points, targets);
    for (std::size_t p = 0; p < moves.size(); ++p) {
      const bool is_noise = p == covariance.weights.size();
      float& value = is_noise ? covariance.noise : covariance.weights[p];
      const double spread = is_noise ? kNoiseSpread : kWeightSpread;
      const double slope =
          gradient[p] - std::log(value / (is_noise ? prior.noise : prior.weights[p])) / (spread * spread);
      const double length = step == 0 ? 0.4 : std::abs(moves[p]) * (slope * moves[p] > 0 ? 1.2 : 0.5);
      moves[p] = std::copysign(length, slope);
      value *= std::exp(moves[p]);
    }
    covariance.noise = std::max(covariance.noise, kLeastNoise);
  }
}

}  // namespace autotune::tuner
