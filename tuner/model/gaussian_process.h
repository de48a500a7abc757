// A Gaussian process that keeps its predictions for a pool of candidates up to date.
//
// With n points and m candidates, adding a point and predicting each cost O(n m): the Cholesky factor, and
// each candidate's solution against it, only ever grow by a row. Targets may all change at no further cost.
#pragma once

#include <span>
#include <vector>

#include "tuner/model/covariance.h"

namespace autotune::tuner {

struct Prediction {
  float mean = 0;
  float deviation = 0;
};

class GaussianProcess {
 public:
  explicit GaussianProcess(Covariance covariance) : covariance_(std::move(covariance)) {}

  const Covariance& covariance() const { return covariance_; }

  void add_point(const Features& point);
  // One for each point. NaN marks a trial still under way: it narrows the doubt near it and moves no mean.
  void set_targets(std::span<const double> targets);
  double fitted(std::size_t point) const { return fitted_[point]; }  // its target less the noise

  // Puts candidates into these slots of the pool, which grows to hold them.
  void place_candidates(std::span<const std::size_t> slots, std::span<const Features> candidates);
  std::vector<Prediction> predict() const;  // for each slot, and a few past the last

 private:
  struct Block {
    std::vector<float> features;  // [feature][lane]
    std::vector<float> solved;    // [point][lane]: the factor's inverse times the covariances
    std::vector<float> variance;  // [lane]
  };

  Block empty_block() const;
  void solve_row(Block& block, std::size_t point) const;

  Covariance covariance_;
  std::vector<Features> points_;
  std::vector<std::vector<float>> factor_;  // lower triangular
  std::vector<float> innovations_;          // the factor's inverse times the targets
  std::vector<double> fitted_;
  double signal_deviation_ = 1;
  std::vector<Block> pool_;
};

}  // namespace autotune::tuner
