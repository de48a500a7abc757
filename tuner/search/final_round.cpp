#include "tuner/search/final_round.h"

#include <algorithm>

#include "tuner/search/cost.h"
#include "tuner/search/rounds.h"
#include "tuner/space/machine_failure.h"
#include "tuner/space/statistics.h"

namespace autotune::tuner {
namespace {

constexpr double kSmallestRealGain =
    0.01;  // where code and data happen to lie in memory moves a time this much
constexpr double kFalseGainChance = 0.05;  // shared among the challengers
constexpr int kSpareFinalists = 10;

bool is_default_lane(const Lane& lane) { return lane.entry->trial.is_default; }

// Takes leaders off the front of the list until `count` of them are rebuilt and verified.
void admit_finalists(Bench& bench, Ledger& ledger, std::vector<Entry*>& leaders, std::size_t count,
                     std::vector<Entry*>& finalists) {
  while (finalists.size() < count && !leaders.empty()) {
    const std::size_t wanted = std::min(count - finalists.size(), leaders.size());
    std::vector<Entry*> batch;
    for (std::size_t i = 0; i < wanted; ++i) {
      batch.push_back(&ledger.add(leaders[i]->point, Phase::Final));
      batch.back()->call_ns = leaders[i]->call_ns;
    }
    leaders.erase(leaders.begin(), leaders.begin() + wanted);
    bench.admit_frozen(batch);
    std::ranges::copy_if(batch, std::back_inserter(finalists),
                         [](const Entry* entry) { return entry->trial.verdict.ok(); });
  }
}

bool really_beats(const Lane& challenger, const Lane& holder, std::size_t challengers) {
  if (was_starved(holder.entry->trial.verdict)) return false;
  std::vector<double> ratios(holder.rounds_ns.size());
  for (std::size_t round = 0; round < ratios.size(); ++round)
    ratios[round] = challenger.rounds_ns[round] / holder.rounds_ns[round];
  const Interval interval = median_interval(ratios, 1 - 2 * kFalseGainChance / challengers);
  // Winning every one of very few rounds may be chance, so then the lead must also exceed the scatter.
  const bool rounds_suffice = std::ldexp(kFalseGainChance, ratios.size()) >= challengers;
  const double worst =
      rounds_suffice ? interval.high : interval.high * std::sqrt(interval.high / interval.low);
  const bool is_exact = has_cost(holder.entry->trial) && std::ranges::min(ratios) == std::ranges::max(ratios);
  return worst < 1 && (is_exact || median(ratios) < 1 - kSmallestRealGain) &&
         challenger.entry->trial.time_ns < holder.entry->trial.time_ns;
}

// Fastest first, except that rank 1 goes to the default unless something really beats it.
void order_lanes(std::vector<Lane>& lanes) {
  std::ranges::stable_sort(lanes, {}, [](const Lane& lane) { return lane.entry->trial.time_ns; });
  const auto holder = std::ranges::find_if(lanes, is_default_lane);
  if (holder == lanes.end()) return;
  const auto winner = std::find_if(
      lanes.begin(), holder, [&](const Lane& lane) { return really_beats(lane, *holder, lanes.size() - 1); });
  std::rotate(lanes.begin(), winner, winner + 1);
}

}  // namespace

FinalRanking run_final_round(Bench& bench, Ledger& ledger, std::vector<Entry*> leaders, int places,
                             double seconds, Random& random) {
  const std::size_t wanted = places == 0 ? leaders.size() : std::min<std::size_t>(places, leaders.size());
  const auto others =
      std::ranges::stable_partition(leaders, [](const Entry* entry) { return entry->trial.is_default; });
  const std::size_t field_size = wanted + (others.begin() - leaders.begin());
  leaders.resize(std::min(leaders.size(), field_size + kSpareFinalists));

  std::vector<Lane> lanes;
  while (lanes.empty() && !leaders.empty()) {
    std::vector<Entry*> finalists;
    admit_finalists(bench, ledger, leaders, field_size, finalists);
    lanes = run_rounds(bench, ledger, finalists, Care::Final, {kFewestFinalRounds, kMostFinalRounds, seconds},
                       random);
  }
  for (const Lane& lane : lanes) lane.entry->trial.time_ns = median(lane.rounds_ns);
  order_lanes(lanes);

  FinalRanking ranking;
  for (const Lane& lane : lanes) {
    const Trial& trial = lane.entry->trial;
    if (trial.is_default) ranking.default_ns = real_time_ns(trial);
    ranking.has_starved |= was_starved(trial.verdict);
    if (ranking.top.size() == wanted) continue;
    Interval interval = median_interval(has_cost(trial) ? trial.samples_ns : lane.rounds_ns);
    // A stall in another lane looks like drift, and dividing by that gives times that this one never had.
    interval.low = std::max(interval.low, std::min(std::ranges::min(trial.samples_ns), real_time_ns(trial)));
    ranking.top.push_back({lane.entry->candidate(), trial.is_default, real_time_ns(trial), interval.low,
                           interval.high, trial.resources});
  }
  return ranking;
}

}  // namespace autotune::tuner
