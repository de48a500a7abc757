#include "codegen/reference/row_sample.h"

#include <algorithm>
#include <random>

namespace autotune::codegen::reference {

std::map<std::int64_t, Extents> sample_rows(std::int64_t batches, std::int64_t rows, std::int64_t depth,
                                            bool needs_whole_batch, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  // One from each of `count` even runs.
  const auto spread = [&](std::int64_t total, std::int64_t count) {
    Extents chosen;
    for (std::int64_t run = 0; run < count; ++run) {
      const std::int64_t first = run * total / count, length = (run + 1) * total / count - first;
      chosen.push_back(first + static_cast<std::int64_t>(random() % length));
    }
    return chosen;
  };
  const std::int64_t affordable = kMostSampledScores / std::max<std::int64_t>(depth, 1);
  const std::int64_t batch_count =
      std::clamp<std::int64_t>(needs_whole_batch ? affordable / rows : batches, 1, batches);
  std::map<std::int64_t, Extents> sample;
  for (const std::int64_t batch : spread(batches, batch_count))
    sample[batch] = spread(rows, std::clamp<std::int64_t>(affordable / batch_count, 1, rows));
  if (Extents& first = sample.begin()->second; first.front() > 0) first.insert(first.begin(), 0);
  if (Extents& last = sample.rbegin()->second; last.back() < rows - 1) last.push_back(rows - 1);
  return sample;
}

}  // namespace autotune::codegen::reference
