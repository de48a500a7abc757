#include "tuner/search/pace.h"

#include <algorithm>
#include <numeric>

#include "tuner/search/final_round.h"

namespace autotune::tuner {
namespace {

constexpr double kUsualBudget = 10;
constexpr double kUsefulTrials = 170;  // in the usual budget: about where the model stops finding much
constexpr double kLeanShare = 0.65;    // of a hurried search's time; leaders take further rounds
constexpr double kLongestPacedCallNs = 11e6;
constexpr double kLeastCompileShare = 0.15;
constexpr double kProhibitivePrice = 1e12;
constexpr double kPlayoffShare = 0.06;
constexpr double kCheapPlayoffNs = 5e6;
constexpr double kFinalTimingShare = 0.12;
constexpr double kRequestSeconds = 200e-6;  // a round trip to a worker
constexpr double kCallsInCheck = 2;
constexpr int kCostMemory = 32;  // trials

constexpr double kRealProgress = 0.99;
constexpr int kStalledTrials = 200;
constexpr int kStalledVariants = 24;

}  // namespace

void Pace::note_trials(int count, double lean_seconds, double call_ns) {
  if (count == 0) return;
  trials_ += count;
  call_ns_ = call_ns;
  const double weight = std::min(1.0, static_cast<double>(count) / std::min(trials_, kCostMemory));
  lean_trial_seconds_ = std::lerp(lean_trial_seconds_, lean_seconds / count, weight);

  note_finalists();
  if (ledger_.resumed() > 0) {
    std::vector<Entry*> leaders = ledger_.ranking();
    leaders.resize(std::min<std::size_t>(leaders.size(), options_.topn));
    unbuilt_leaders_ =
        std::ranges::count_if(leaders, [&](const Entry* entry) { return !bench_.is_built(entry->point); });
  }
  if (const Entry* best = ledger_.fastest();
      best != nullptr && best->trial.time_ns < kRealProgress * gain_ns_) {
    gain_ns_ = best->trial.time_ns;
    gain_trials_ = trials_;
    gain_variants_ = bench_.built_variants().size();
  }
}

void Pace::note_finalists() {
  std::vector<double> times;
  for (const Entry& entry : ledger_.searched()) {
    if (entry.trial.ok()) times.push_back(entry.trial.time_ns);
    if (entry.build >= 0)
      quickest_check_seconds_ = std::min(quickest_check_seconds_, entry.trial.verify_seconds);
  }
  correct_ = static_cast<int>(times.size());
  if (times.empty()) return;
  const int count = std::max(finalists() - 1, 1);
  std::ranges::partial_sort(times, times.begin() + count);
  finalist_slowness_ = std::accumulate(times.begin(), times.begin() + count, 0.0) / count / times.front();
}

double Pace::planning_budget() const { return options_.budget_seconds.value_or(kUsualBudget); }

int Pace::finalists(int further_trials) const {
  const int correct = std::max(correct_, 1) + further_trials;
  return options_.topn == 0 || options_.topn >= correct ? correct : options_.topn + 1;
}

double Pace::useful_trials() const {
  double useful = kUsefulTrials * std::min(1.0, planning_budget() / kUsualBudget);
  // With still longer calls, reaching the count would leave no time to compile other variants.
  if (call_ns_ > kLongestPacedCallNs) useful *= kLongestPacedCallNs / call_ns_;
  return options_.trials ? std::min<double>(useful, *options_.trials - ledger_.resumed()) : useful;
}

double Pace::final_timing_seconds() const { return kFinalTimingShare * planning_budget(); }

double Pace::final_round_seconds() const {
  if (std::isnan(call_ns_)) return 0;
  // The default takes part however slow it is.
  const Entry* fallback = ledger_.default_entry();
  const double default_ns =
      fallback != nullptr && fallback->trial.ok() ? std::fmax(fallback->call_ns, call_ns_) : call_ns_;
  return (finalists() - 1) * Bench::visit_seconds(finalist_slowness_ * call_ns_, Care::Final) +
         Bench::visit_seconds(default_ns, Care::Final) + finalists() * kRequestSeconds;
}

// Of one finalist. The mean includes starting a worker, which the further checks do not repeat.
double Pace::final_check_seconds() const {
  const double mean = ledger_.spent().verify / std::max(trials_, 1);
  // Until a second check has been timed, all that is known of one without that start is its call.
  if (trials_ == 1)
    return mean + (bench_.final_checks() - 1) * std::fmin(kCallsInCheck * call_ns_ * 1e-9, mean);
  return mean + (bench_.final_checks() - 1) * std::min(finalist_slowness_ * quickest_check_seconds_, mean);
}

double Pace::seconds_before_final() const {
  if (!options_.budget_seconds) return INFINITY;
  const double round = final_round_seconds();
  const double reserve =
      bench_.freeze_seconds(finalists()) + finalists() * final_check_seconds() +
      std::clamp(final_timing_seconds(), kFewestFinalRounds * round, kMostFinalRounds * round);
  return *options_.budget_seconds - reserve - ledger_.seconds();
}

bool Pace::has_time_for(int trials) const {
  if (std::isnan(call_ns_)) return trials == 1 && search_seconds_left() > 0;
  const double as_finalist =
      final_check_seconds() + kFewestFinalRounds * Bench::visit_seconds(call_ns_, Care::Final);
  return search_seconds_left() > trials * std::max(call_ns_ * 1e-9, lean_trial_seconds_) +
                                     (finalists(trials) - finalists()) * as_finalist;
}

double Pace::playoff_seconds() const {
  return std::clamp(seconds_before_final() - bench_.compile_seconds(unbuilt_leaders_), 0.0,
                    kPlayoffShare * planning_budget());
}

// Where calls are too long for both, trials come before the playoff.
double Pace::search_seconds_left() const {
  if (options_.topn == 0 || (trials_ < useful_trials() && call_ns_ > kCheapPlayoffNs))
    return seconds_before_final();
  const double playoff =
      std::min(kPlayoffShare * planning_budget(), kMostFinalRounds * final_round_seconds());
  return seconds_before_final() - playoff - bench_.compile_seconds(unbuilt_leaders_);
}

bool Pace::is_hurried() const {
  return (useful_trials() - trials_) * lean_trial_seconds_ > kLeanShare * search_seconds_left();
}

// Compiles differ in length, and at the end of each batch the cores wait for the longest.
int Pace::waves_in_batch() const {
  constexpr int kMostWaves = 4, kWavesLeftForEach = 8;
  const bool compiles_every_trial = trials_ > 0 && std::ssize(bench_.built_variants()) >= trials_;
  if (!compiles_every_trial || !options_.budget_seconds || std::isnan(call_ns_)) return 1;
  const double trial_seconds = std::max(lean_trial_seconds_, Bench::visit_seconds(call_ns_, Care::Normal));
  const double wave_seconds = bench_.compile_seconds(1) + bench_.compile_width() * trial_seconds;
  return static_cast<int>(
      std::clamp(search_seconds_left() / wave_seconds / kWavesLeftForEach, 1.0, 1.0 * kMostWaves));
}

// A compile is of no use without the trial that follows it.
bool Pace::can_afford_compile() const {
  return bench_.compile_seconds(1) + lean_trial_seconds_ < search_seconds_left();
}

double Pace::new_variant_price() const {
  const double compile_seconds = bench_.compile_seconds(1) / bench_.compile_width();
  const double price = 1 + compile_seconds / std::max(lean_trial_seconds_, kRequestSeconds);
  const bool had_its_share = ledger_.spent().compile > kLeastCompileShare * ledger_.seconds();
  if (!can_afford_compile() || (is_hurried() && had_its_share && price > 2)) return kProhibitivePrice;
  // A compile also opens the variant's other tilings, so its first trial bears only part of the cost.
  return std::sqrt(price);
}

bool Pace::has_stalled() const {
  const int idle_trials = trials_ - gain_trials_;
  const int idle_variants = static_cast<int>(bench_.built_variants().size()) - gain_variants_;
  return std::isfinite(gain_ns_) && idle_trials >= std::max(kStalledTrials, gain_trials_) &&
         (idle_variants >= kStalledVariants || idle_trials >= 3 * kStalledTrials);
}

}  // namespace autotune::tuner
