#include "tuner/search/race.h"

#include <algorithm>

#include "tuner/search/rounds.h"
#include "tuner/space/statistics.h"

namespace autotune::tuner {
namespace {

constexpr int kMostRounds = 5;
constexpr int kMostHurriedRounds = 3;
constexpr double kLongestRaceSeconds =
    0.2;  // no further round starts after this: long calls are steady anyway
constexpr double kAssumedNoise = 0.1;
constexpr std::size_t kNoiseMemory = 64;
constexpr double kLoserDeviations = 2;
constexpr double kCloseEnough = 0.02;
// Each change of incumbent adds its error to the scale, so it takes a clear gain.
constexpr double kChallengeRatio = 0.95;
constexpr double kPlayoffChallengers = 11;
constexpr double kPlayoffReach = 1.25;  // of the last place's time
constexpr int kFewestPlayoffRounds = 3;
constexpr int kMostPlayoffRounds = 15;

}  // namespace

double Race::call_ns() const { return incumbent_ == nullptr ? NAN : incumbent_->call_ns; }

bool Race::allows_round(int done, double start, Care care) const {
  return done == 0 || (done < (care == Care::Hurried ? kMostHurriedRounds : kMostRounds) &&
                       ledger_.seconds() - start < kLongestRaceSeconds);
}

double Race::noise() const {
  // The median difference of two normal draws is 0.95 of their deviation, which is close enough to 1.
  return recent_scatter_.size() < 4 ? kAssumedNoise
                                    : median({recent_scatter_.begin(), recent_scatter_.end()});
}

// The best trial so far, which may be a resumed one; or else the first of the entries, which sets the scale.
bool Race::find_incumbent(std::vector<Entry*>& entries, Care care) {
  while (incumbent_ == nullptr || !incumbent_->trial.ok()) {
    incumbent_ = ledger_.fastest();
    if (incumbent_ != nullptr) {
      bench_.admit(*incumbent_);
      continue;
    }
    if (entries.empty()) return false;
    Entry& first = *entries.front();
    entries.erase(entries.begin());
    std::vector<double> visits;
    for (const double start = ledger_.seconds(); allows_round(visits.size(), start, Care::Hurried);)
      visits.push_back(bench_.visit(first, care));
    if (first.trial.verdict.ok()) first.trial.time_ns = median(visits);
  }
  return true;
}

void Race::run_round(std::vector<Runner>& runners, Care care) {
  random_.shuffle(runners);
  // In the middle, the incumbent is as close as it can be to every runner.
  const std::size_t middle = (runners.size() + random_.below(2)) / 2;
  double incumbent_ns = NAN;
  std::vector<double> visits;
  for (std::size_t i = 0; i <= runners.size(); ++i) {
    if (i == middle) incumbent_ns = bench_.visit(*incumbent_, care);
    if (i < runners.size()) visits.push_back(bench_.visit(*runners[i].entry, care, call_ns()));
  }
  for (std::size_t i = 0; i < runners.size(); ++i) {
    const double ratio = visits[i] / incumbent_ns;
    if (std::isnan(ratio)) continue;
    std::vector<double>& ratios = runners[i].ratios;
    if (!ratios.empty()) recent_scatter_.push_back(std::abs(std::log(ratio / ratios.back())));
    if (recent_scatter_.size() > kNoiseMemory) recent_scatter_.pop_front();
    ratios.push_back(ratio);
    runners[i].entry->trial.time_ns = median(ratios) * incumbent_->trial.time_ns;
  }
  std::erase_if(runners, [](const Runner& runner) { return !runner.entry->trial.verdict.ok(); });
}

double Race::run(std::vector<Entry*> entries, Care care) {
  if (entries.empty() || !find_incumbent(entries, care)) return 0;
  const double best_ns = ledger_.fastest()->trial.time_ns;
  std::vector<Runner> runners;
  runners.reserve(entries.size());
  for (Entry* entry : entries) runners.push_back({entry, {}});

  const double start = ledger_.seconds();
  double first_round_seconds = 0;
  for (int round = 1; allows_round(round - 1, start, care) && !runners.empty(); ++round) {
    run_round(runners, care);
    if (round == 1) first_round_seconds = ledger_.seconds() - start;
    if (!incumbent_->trial.ok()) {
      std::erase_if(entries,
                    [](const Entry* entry) { return entry->trial.ok() || !entry->trial.verdict.ok(); });
      return first_round_seconds + run(entries, care);
    }
    const double margin =
        care == Care::Hurried ? 0 : kCloseEnough + kLoserDeviations * noise() / std::sqrt(round);
    std::erase_if(runners, [&](const Runner& runner) {
      return std::log(runner.entry->trial.time_ns / best_ns) > margin;
    });
  }
  if (!runners.empty())
    challenge(*std::ranges::min(runners, {}, [](const Runner& runner) { return runner.entry->trial.time_ns; })
                   .entry,
              care);
  return first_round_seconds;
}

// The rounds that picked the entry flatter it, so only fresh ones give it the time that becomes the scale.
void Race::challenge(Entry& entry, Care care) {
  const auto is_ahead = [&] { return entry.trial.time_ns < kChallengeRatio * incumbent_->trial.time_ns; };
  if (!is_ahead()) return;
  std::vector<Runner> runners{{&entry, {}}};
  const double start = ledger_.seconds();
  for (int round = 0; allows_round(round, start, care) && !runners.empty(); ++round) run_round(runners, care);
  if (is_ahead()) incumbent_ = &entry;
}

std::vector<Entry*> Race::playoff(int places, double seconds) {
  std::vector<Entry*> ranking = ledger_.ranking();
  if (places == 0 || ranking.size() <= places || std::isnan(call_ns())) return ranking;
  const double affordable = seconds / (kFewestPlayoffRounds * Bench::visit_seconds(call_ns(), Care::Normal));
  const std::size_t field_size = std::min<double>(affordable, places + kPlayoffChallengers);
  if (field_size <= places) return ranking;

  // A resumed trial whose variant is not built is worth a compile only if it holds a place.
  std::vector<Entry*> field;
  std::vector<Point> points;
  for (std::size_t i = 0; i < ranking.size() && field.size() < field_size; ++i) {
    if (ranking[i]->trial.time_ns > kPlayoffReach * ranking[places - 1]->trial.time_ns) break;
    if (i >= places && !bench_.is_built(ranking[i]->point)) continue;
    field.push_back(ranking[i]);
    points.push_back(ranking[i]->point);
  }
  if (field.size() <= places) return ranking;
  bench_.compile_variants(points);
  std::erase_if(field, [&](Entry* entry) { return !bench_.admit(*entry); });
  const std::vector<Lane> lanes = run_rounds(bench_, ledger_, field, Care::Normal,
                                             {kFewestPlayoffRounds, kMostPlayoffRounds, seconds}, random_);

  // The field as a whole keeps its place on the scale; only the order within it changes.
  std::vector<double> scales;
  scales.reserve(lanes.size());
  for (const Lane& lane : lanes) scales.push_back(lane.entry->trial.time_ns / median(lane.rounds_ns));
  for (const Lane& lane : lanes) lane.entry->trial.time_ns = median(lane.rounds_ns) * median(scales);
  ranking = ledger_.ranking();
  std::ranges::stable_partition(ranking, [&](Entry* entry) { return std::ranges::count(field, entry) > 0; });
  return ranking;
}

}  // namespace autotune::tuner
