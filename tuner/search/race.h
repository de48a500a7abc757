// Gives new trials their times, as ratios to an incumbent that is timed in the same rounds.
//
// The incumbent's logged time is the scale for all others, so a machine that slows down changes no ranking.
#pragma once

#include <deque>
#include <vector>

#include "tuner/search/bench.h"
#include "tuner/space/random.h"

namespace autotune::tuner {

class Race {
 public:
  Race(Bench& bench, Ledger& ledger, Random& random) : bench_(bench), ledger_(ledger), random_(random) {}

  // Times verified entries, dropping each as soon as it is clearly slower than the best.
  // Returns the seconds that the first round took, which is the least that timing them can cost.
  double run(std::vector<Entry*> entries, Care care);

  // Times the leaders again, since the best of many noisy trials is partly luck. Returns every correct
  // entry, fastest first.
  std::vector<Entry*> playoff(int places, double seconds);

  double call_ns() const;  // what a good config takes at present; NaN before the first is timed

 private:
  struct Runner {
    Entry* entry;
    std::vector<double> ratios;  // to the incumbent, one a round
  };

  bool find_incumbent(std::vector<Entry*>& entries, Care care);
  void run_round(std::vector<Runner>& runners, Care care);
  bool allows_round(int done, double start, Care care) const;
  double noise() const;
  void challenge(Entry& entry, Care care);

  Bench& bench_;
  Ledger& ledger_;
  Random& random_;
  Entry* incumbent_ = nullptr;
  std::deque<double> recent_scatter_;  // how far a ratio's logarithm moved from one round to the next
};

}  // namespace autotune::tuner
