#include "runtime/store/siblings.h"

#include <algorithm>

namespace autotune {

bool are_siblings(const StoredBuild& a, const StoredBuild& b) {
  return a.target == b.target && a.threads == b.threads && a.model == b.model && a.pieces.empty() &&
         b.pieces.empty();
}

std::optional<BucketPlace> place_for(std::span<const Bucket> serving, const Bucket& offered) {
  const auto does_as_well = [&](const Bucket& one) {
    const auto holds = [&](const auto& sizes) { return box_holds(one.low, one.high, sizes); };
    if (offered.provisional) return one.tuned_at == offered.tuned_at || holds(offered.tuned_at);
    return !one.provisional &&
           (one.tuned_at == offered.tuned_at || (holds(offered.low) && holds(offered.high)));
  };
  if (std::ranges::any_of(serving, does_as_well)) return std::nullopt;
  const auto next =
      std::ranges::find_if(serving, [&](const Bucket& one) { return one.tuned_at >= offered.tuned_at; });
  return BucketPlace{static_cast<std::size_t>(next - serving.begin()),
                     next != serving.end() && next->tuned_at == offered.tuned_at};
}

std::size_t build_serving(std::span<const Manifest> builds, std::span<const std::int64_t> sizes) {
  std::vector<Bucket> serving = builds.front().buckets;
  std::vector<std::size_t> owners(serving.size(), 0);
  for (std::size_t build = 1; build < builds.size(); ++build) {
    if (!are_siblings(builds.front().build, builds[build].build)) continue;
    for (const Bucket& bucket : builds[build].buckets) {
      if (const std::optional<BucketPlace> place = place_for(serving, bucket)) {
        put_at(*place, serving, bucket);
        put_at(*place, owners, build);
      }
    }
  }
  return owners[&find_bucket(serving, sizes) - serving.data()];
}

}  // namespace autotune
