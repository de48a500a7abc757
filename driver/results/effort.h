// What was asked of the searches behind a result, and the one rule for whether a `tune` asks for more.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "driver/core/settings.h"
#include "driver/results/tune_options.h"

namespace autotune::driver {

// A search ends at the first that it reaches. 0 stands for none.
struct SearchLimits {
  double budget_seconds = 0;
  int trials = 0;
};

// A strategy with a seed, and the most that it was given. Its trials are those that no other approach made.
struct Approach {
  std::string strategy;
  std::uint64_t seed = 0;
  SearchLimits limits;
};

struct Effort {
  int topn = 0;  // 0 is all
  double budget_seconds = 0;
  int trials = 0;
  std::vector<Approach> approaches;
  double timeout_seconds = 0;  // the longest that was given
  SearchLimits of_spec;        // what a kernel spec itself asked for at the time

  // The entry for the strategy and seed that a search with these options uses, which is added if need be.
  Approach& approach_of(const TuneOptions& options);
};

int ranks_of(int topn);

// Whether the options name a strategy or a seed.
bool names_approach(const TuneOptions& options);
// Whether they name one that no search behind `effort` had.
bool asks_for_new_approach(const Effort& effort, const TuneOptions& options);
// Whether configs that ran out of time deserve another chance.
bool allows_longer_calls(const Effort& effort, int timeouts, const Settings& settings);

SearchLimits limits_of_spec(const Op& op);

// What a result of this effort, in which so many configs timed out, lacks to answer the options.
enum class Shortfall { None, Ranks, Trials };
Shortfall shortfall(const Effort& effort, int timeouts, const Op& op, const Settings& settings,
                    const TuneOptions& options);

nlohmann::ordered_json effort_to_json(const Effort& effort);
// Other releases have other fields, so each has a default. Throws the JSON library's exceptions.
Effort effort_from_json(const nlohmann::json& json);

}  // namespace autotune::driver
