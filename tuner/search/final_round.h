// Rebuilds the leaders as they would ship, times them beside the default, and ranks them.
#pragma once

#include <vector>

#include "tuner/search/bench.h"
#include "tuner/space/random.h"

namespace autotune::tuner {

inline constexpr int kFewestFinalRounds = 3;
inline constexpr int kMostFinalRounds = 41;

struct FinalRanking {
  std::vector<Ranked> top;  // empty if every finalist failed
  double default_ns = NAN;
  bool has_starved = false;
};

// `leaders` are the correct trials, best first; one that fails here gives its place to the next.
// `places` of 0 takes them all. `seconds` bounds the timing, but not below the fewest rounds.
FinalRanking run_final_round(Bench& bench, Ledger& ledger, std::vector<Entry*> leaders, int places,
                             double seconds, Random& random);

}  // namespace autotune::tuner
