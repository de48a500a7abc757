// Times a field of candidates side by side, in shuffled rounds.
#pragma once

#include <vector>

#include "tuner/search/bench.h"
#include "tuner/space/random.h"

namespace autotune::tuner {

struct Lane {
  Entry* entry = nullptr;
  std::vector<double> rounds_ns;  // one for each round, with the round's drift divided out
};

struct RoundLimits {
  int fewest = 3;
  int most = 3;
  double seconds = 0;  // no round starts that would end past this, once the fewest are done
};

// The entries must be verified. Those that fail on the way get no lane.
std::vector<Lane> run_rounds(Bench& bench, const Ledger& ledger, std::span<Entry* const> entries, Care care,
                             const RoundLimits& limits, Random& random);

}  // namespace autotune::tuner
