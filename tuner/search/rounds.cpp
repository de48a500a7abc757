#include "tuner/search/rounds.h"

#include <algorithm>
#include <numeric>

#include "runtime/text/words.h"
#include "tuner/space/statistics.h"

namespace autotune::tuner {
namespace {

// Median polish: a time is its lane's speed times its round's drift, and each is estimated from the other.
void divide_out_drift(std::vector<Lane>& lanes) {
  // A lone lane cannot tell drift from its own noise, and its interval should show both.
  if (lanes.size() < 2) return;
  const std::size_t rounds = lanes[0].rounds_ns.size();
  for (int pass = 0; pass < 2; ++pass) {
    std::vector<double> typical;
    typical.reserve(lanes.size());
    for (const Lane& lane : lanes) typical.push_back(median(lane.rounds_ns));
    std::vector<double> drifts(rounds);
    for (std::size_t round = 0; round < rounds; ++round) {
      std::vector<double> logs;
      logs.reserve(lanes.size());
      for (std::size_t i = 0; i < lanes.size(); ++i)
        logs.push_back(std::log(lanes[i].rounds_ns[round] / typical[i]));
      // The mean of the middle values: a plain median would cancel one lane's own noise in every round.
      std::ranges::sort(logs);
      const std::size_t trimmed = logs.size() / 4;
      drifts[round] = std::exp(std::accumulate(logs.begin() + trimmed, logs.end() - trimmed, 0.0) /
                               (logs.size() - 2 * trimmed));
    }
    const double typical_drift = median(drifts);
    for (Lane& lane : lanes) {
      for (std::size_t round = 0; round < rounds; ++round)
        lane.rounds_ns[round] *= typical_drift / drifts[round];
    }
  }
}

}  // namespace

std::vector<Lane> run_rounds(Bench& bench, const Ledger& ledger, std::span<Entry* const> entries, Care care,
                             const RoundLimits& limits, Random& random) {
  std::vector<Lane> lanes;
  for (Entry* entry : entries) lanes.push_back({entry, {}});
  std::vector<std::size_t> order(lanes.size());
  std::iota(order.begin(), order.end(), 0);

  const double start = ledger.seconds();
  for (int round = 0; round < limits.most; ++round) {
    if (round >= limits.fewest && (ledger.seconds() - start) * (round + 1) / round > limits.seconds) break;
    random.shuffle(order);
    for (const std::size_t i : order) lanes[i].rounds_ns.push_back(bench.visit(*lanes[i].entry, care));
  }
  std::erase_if(lanes, [](const Lane& lane) { return !lane.entry->trial.verdict.ok(); });
  divide_out_drift(lanes);
  return lanes;
}

}  // namespace autotune::tuner
