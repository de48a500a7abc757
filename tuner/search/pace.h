// Shares a search's time between compiles, trials and the final round.
#pragma once

#include "tuner/search/bench.h"

namespace autotune::tuner {

class Pace {
 public:
  Pace(const SearchOptions& options, const Bench& bench, Ledger& ledger)
      : options_(options), bench_(bench), ledger_(ledger) {}

  // Call after each group of trials, with the least that they could have cost and a good config's time.
  void note_trials(int count, double lean_seconds, double call_ns);

  double search_seconds_left() const;   // before the playoff must start; infinite with no budget
  bool is_hurried() const;              // whether only lean trials can still reach a useful count
  bool has_time_for(int trials) const;  // and for the final rounds of those that may become finalists
  bool can_afford_compile() const;
  int waves_in_batch() const;
  double new_variant_price() const;
  bool has_stalled() const;  // whether the best time has stood still for so long that little is left to gain

  double playoff_seconds() const;
  double final_timing_seconds() const;

 private:
  void note_finalists();
  double planning_budget() const;
  double useful_trials() const;
  int finalists(int further_trials = 0) const;
  double final_check_seconds() const;
  double final_round_seconds() const;  // one visit to each finalist
  double seconds_before_final() const;

  const SearchOptions& options_;
  const Bench& bench_;
  Ledger& ledger_;
  int trials_ = 0;  // of this run
  int correct_ = 0;
  int unbuilt_leaders_ = 0;
  double lean_trial_seconds_ = 0;
  double quickest_check_seconds_ = INFINITY;
  double finalist_slowness_ = 1;  // their mean time over the best
  double call_ns_ = NAN;
  double gain_ns_ = INFINITY;  // the best time, the trials and the variants when the search last gained
  int gain_trials_ = 0;
  int gain_variants_ = 0;
};

}  // namespace autotune::tuner
