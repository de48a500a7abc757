#include "tuner/model/gaussian_process.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace autotune::tuner {
namespace {

using Lanes = std::array<float, kLanes>;

void weigh_rows(const float* weights, const float* rows, std::size_t count, Lanes& out) {
  Lanes sums{};
  for (std::size_t row = 0; row < count; ++row) {
    for (std::size_t i = 0; i < kLanes; ++i) sums[i] += weights[row] * rows[row * kLanes + i];
  }
  out = sums;
}

double leading_dot(const std::vector<float>& a, const std::vector<float>& b, std::size_t count) {
  return std::inner_product(a.begin(), a.begin() + count, b.begin(), 0.0);
}

}  // namespace

void GaussianProcess::add_point(const Features& point) {
  const std::size_t n = points_.size();
  std::vector<float> row(n + 1);
  for (std::size_t i = 0; i < n; ++i)
    row[i] = (covariance_.between(point, points_[i]) - leading_dot(factor_[i], row, i)) / factor_[i][i];
  row[n] = std::sqrt(std::max(covariance_.between(point, point) - leading_dot(row, row, n), 0.0) +
                     covariance_.noise);
  points_.push_back(point);
  factor_.push_back(std::move(row));
  for (Block& block : pool_) solve_row(block, n);
}

void GaussianProcess::solve_row(Block& block, std::size_t point) const {
  Lanes covariances;
  Lanes explained;
  covariance_.between(points_[point], block.features.data(), covariances.data());
  weigh_rows(factor_[point].data(), block.solved.data(), point, explained);
  const float scale = 1 / factor_[point][point];
  for (std::size_t i = 0; i < kLanes; ++i) covariances[i] = (covariances[i] - explained[i]) * scale;
  for (std::size_t i = 0; i < kLanes; ++i) block.variance[i] -= covariances[i] * covariances[i];
  block.solved.insert(block.solved.end(), covariances.begin(), covariances.end());
}

void GaussianProcess::set_targets(std::span<const double> targets) {
  const std::size_t n = points_.size();
  innovations_.assign(n, 0);
  fitted_.assign(n, 0);
  // One unit innovation is assumed, so that a few equal targets do not leave the model sure of everything.
  double energy = 1;
  double count = 1;
  for (std::size_t i = 0; i < n; ++i) {
    fitted_[i] = leading_dot(factor_[i], innovations_, i);
    if (std::isnan(targets[i])) continue;
    innovations_[i] = (targets[i] - fitted_[i]) / factor_[i][i];
    fitted_[i] = targets[i];
    energy += innovations_[i] * innovations_[i];
    ++count;
  }
  signal_deviation_ = std::sqrt(energy / count);

  std::vector<float> alpha = innovations_;
  for (std::size_t i = n; i-- > 0;) {
    const float weight = alpha[i] /= factor_[i][i];
    for (std::size_t j = 0; j < i; ++j) alpha[j] -= weight * factor_[i][j];
    fitted_[i] -= covariance_.noise * weight;
  }
}

GaussianProcess::Block GaussianProcess::empty_block() const {
  return {std::vector<float>(covariance_.weights.size() * kLanes),
          std::vector<float>(points_.size() * kLanes), std::vector<float>(kLanes)};
}

void GaussianProcess::place_candidates(std::span<const std::size_t> slots,
                                       std::span<const Features> candidates) {
  for (std::size_t first = 0; first < slots.size(); first += kLanes) {
    const std::size_t count = std::min(kLanes, slots.size() - first);
    Block fresh = empty_block();
    fresh.solved.clear();
    for (std::size_t i = 0; i < count; ++i) {
      const Features& candidate = candidates[first + i];
      for (std::size_t f = 0; f < candidate.size(); ++f) fresh.features[f * kLanes + i] = candidate[f];
      fresh.variance[i] = covariance_.between(candidate, candidate);
    }
    for (std::size_t point = 0; point < points_.size(); ++point) solve_row(fresh, point);

    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t slot = slots[first + i];
      while (pool_.size() <= slot / kLanes) pool_.push_back(empty_block());
      for (const auto part : {&Block::features, &Block::solved, &Block::variance}) {
        const std::vector<float>& from = fresh.*part;
        std::vector<float>& to = pool_[slot / kLanes].*part;
        for (std::size_t row = 0; row < from.size(); row += kLanes) to[row + slot % kLanes] = from[row + i];
      }
    }
  }
}

std::vector<Prediction> GaussianProcess::predict() const {
  std::vector<Prediction> predictions(pool_.size() * kLanes);
  Lanes means;
  for (std::size_t b = 0; b < pool_.size(); ++b) {
    weigh_rows(innovations_.data(), pool_[b].solved.data(), innovations_.size(), means);
    for (std::size_t i = 0; i < kLanes; ++i) {
      const float deviation = signal_deviation_ * std::sqrt(std::max(pool_[b].variance[i], 1e-6F));
      predictions[b * kLanes + i] = {means[i], deviation};
    }
  }
  return predictions;
}

}  // namespace autotune::tuner
