// Estimates that assume nothing about how timings are distributed.
#pragma once

#include <span>
#include <vector>

namespace autotune::tuner {

struct Interval {
  double low = 0;
  double high = 0;
};

double median(std::vector<double> values);  // NaN if there are none

// Order statistics that hold the true median with this confidence; the whole range if too few values allow
// it.
Interval median_interval(std::vector<double> values, double confidence = 0.95);

// Where each value stands among them all, inside (0, 1). Ties share a place, and NaN comes last.
std::vector<double> quantile_ranks(std::span<const double> values);

}  // namespace autotune::tuner
