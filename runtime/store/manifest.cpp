#include "runtime/store/manifest.h"

#include <algorithm>
#include <numbers>

namespace autotune {
namespace {

bool bucket_holds(const Bucket& bucket, std::span<const std::int64_t> sizes) {
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < bucket.low[i] || sizes[i] > bucket.high[i]) return false;
  }
  return true;
}

double bucket_distance(const Bucket& bucket, std::span<const std::int64_t> sizes) {
  double ratio = 1;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto [small, large] = std::minmax(sizes[i], bucket.tuned_at[i]);
    ratio *= std::max(static_cast<double>(large), 0.5) / std::max(static_cast<double>(small), 0.5);
  }
  return ratio;
}

}  // namespace

bool are_near(std::span<const std::int64_t> a, std::span<const std::int64_t> b) {
  return std::ranges::equal(a, b, [](std::int64_t one, std::int64_t other) {
    const auto small = static_cast<double>(std::max<std::int64_t>(std::min(one, other), 1));
    const auto large = static_cast<double>(std::max<std::int64_t>(std::max(one, other), 1));
    return large * large <= 2 * small * small;
  });
}

const Bucket& find_bucket(std::span<const Bucket> buckets, std::span<const std::int64_t> sizes) {
  const Bucket* best = nullptr;
  for (const bool must_hold : {true, false}) {
    for (const Bucket& bucket : buckets) {
      if (must_hold && !bucket_holds(bucket, sizes)) continue;
      if (best == nullptr || bucket_distance(bucket, sizes) < bucket_distance(*best, sizes)) best = &bucket;
    }
    if (best != nullptr) break;
  }
  return *best;
}

}  // namespace autotune
