#include "tuner/space/share_budget.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace autotune::tuner {
namespace {

constexpr double kLeastEvenPart = 0.25;
constexpr double kMostEvenPart = 0.5;
constexpr double kAlwaysAfforded = 4;
constexpr double kUsualOverFloor = 1.5;
constexpr double kLeastHeadroom = 0.05;  // the floor is a measurement, and kernels do beat it

double recoverable_time(const BudgetClaim& claim) {
  if (!std::isfinite(claim.time) || claim.time <= 0) return 0;
  const double over_floor = claim.over_floor > 0 ? claim.over_floor : kUsualOverFloor;
  return claim.time * std::max(1 - 1 / over_floor, kLeastHeadroom);
}

}  // namespace

std::size_t claims_afforded(double seconds, std::size_t claims) {
  const double afforded = std::max(kAlwaysAfforded, kMostEvenPart * seconds / kLeastSearchSeconds);
  return static_cast<std::size_t>(std::min(afforded, static_cast<double>(claims)));
}

std::vector<double> share_budget(double seconds, std::span<const BudgetClaim> claims, double least_seconds) {
  std::vector<double> shares(claims.size());
  std::ranges::transform(claims, shares.begin(), recoverable_time);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  const double even = 1.0 / static_cast<double>(std::max<std::size_t>(claims.size(), 1));
  const double even_part =
      seconds > 0 ? std::clamp(least_seconds / even / seconds, kLeastEvenPart, kMostEvenPart) : 0;
  for (double& share : shares) {
    share = seconds * (total > 0 ? even_part * even + (1 - even_part) * share / total : even);
  }
  return shares;
}

}  // namespace autotune::tuner
