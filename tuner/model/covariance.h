// How alike the model expects two points to be.
#pragma once

#include <span>
#include <vector>

namespace autotune::tuner {

using Features = std::vector<float>;

// Points are handled in blocks of this many, feature by feature, so that every inner loop is a vector loop.
inline constexpr std::size_t kLanes = 32;

// exp(-distance), where the distance is a weighted sum of the features' gaps; plus a slope along each of the
// last `trends` features. It is rough, as run times are: a cache or a register file overflows between one
// value and the next.
struct Covariance {
  std::vector<float> weights;
  float noise = 0;  // a variance, beside the signal's 1
  std::size_t trends = 0;

  static Covariance initial(std::size_t features, std::size_t trends);

  float between(const Features& a, const Features& b) const;
  // `block` holds kLanes values of each feature in turn; `out` gets kLanes covariances.
  void between(const Features& a, const float* block, float* out) const;
};

// Moves the weights and the noise towards their likeliest values, given a prior around the initial
// ones.
void fit_covariance(Covariance& covariance, std::span<const Features> points,
                    std::span<const double> targets);

}  // namespace autotune::tuner
