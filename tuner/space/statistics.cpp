#include "tuner/space/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace autotune::tuner {

double median(std::vector<double> values) {
  if (values.empty()) return NAN;
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

Interval median_interval(std::vector<double> values, double confidence) {
  if (values.empty()) return {NAN, NAN};
  std::ranges::sort(values);
  // The count of values below the median is binomial: drop from each end as many as its tail allows.
  const std::size_t count = values.size();
  double log_mass = -static_cast<double>(count) * std::numbers::ln2;
  double tail = std::exp(log_mass);
  std::size_t dropped = 0;
  while (2 * (dropped + 1) < count) {
    log_mass += std::log(static_cast<double>(count - dropped) / static_cast<double>(dropped + 1));
    tail += std::exp(log_mass);
    if (2 * tail > 1 - confidence) break;
    ++dropped;
  }
  return {values[dropped], values[count - 1 - dropped]};
}

std::vector<double> quantile_ranks(std::span<const double> values) {
  const auto key = [&](std::size_t i) { return std::isnan(values[i]) ? INFINITY : values[i]; };
  std::vector<std::size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, key);
  std::vector<double> ranks(values.size());
  for (std::size_t first = 0, end = 0; first < order.size(); first = end) {
    while (end < order.size() && key(order[end]) == key(order[first])) ++end;
    for (std::size_t i = first; i < end; ++i) ranks[order[i]] = 0.5 * (first + end) / order.size();
  }
  return ranks;
}

}  // namespace autotune::tuner
