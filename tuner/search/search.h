// Finds the fastest correct configs of a problem.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tuner/space/problem.h"
#include "tuner/space/trial.h"

namespace autotune::tuner {

class Log;

struct FailureCounts {
  int compile = 0;
  int crash = 0;
  int timeout = 0;
  int wrong = 0;
};

struct Progress {
  Phase phase = Phase::Search;
  int trials = 0;
  FailureCounts failed;
  double seconds = 0;
  double fraction = 0;  // of the budget or the trials, whichever is further along
  double default_ns = NAN;
  double best_ns = NAN;
  std::optional<Candidate> best;  // verified; its build is a shared one
};

struct SearchOptions {
  // The search ends at the first limit reached; with neither, when the strategy has nothing left to try.
  std::optional<double> budget_seconds = 10;  // of this call, the final round included
  std::optional<int> trials;                  // distinct configs, resumed ones and the default included
  int topn = 5;                               // 0 ranks every correct config
  std::string strategy = "model";
  std::uint64_t seed = 0;
  bool retry_timeouts = false;  // logged configs that ran out of time count as untried

  Log* log = nullptr;  // receives every trial, and gives those to resume and to start warm from
  Subject subject;
  std::vector<Prior> priors;  // to start warm from, before those of the log

  std::function<void(const Progress&)> on_progress;  // never called while something is timed
  std::function<bool()> cancelled;                   // polled before each call to the problem
  std::function<double()> clock;                     // seconds; the steady clock if empty
};

struct Ranked {
  Candidate candidate;  // its build is the frozen one that was verified and timed in the final round
  bool is_default = false;
  double time_ns = 0;
  double low_ns = 0;  // a 95% interval
  double high_ns = 0;
  Resources resources;
};

struct SearchResult {
  std::vector<Ranked> top;            // never empty; rank 1 first
  std::vector<std::string> decisive;  // the knobs in which rank 1 leaves the default, the weightiest first
  double default_ns = NAN;            // from the final round; NaN if the default failed
  int trials = 0;                     // distinct configs, resumed ones included
  int resumed = 0;
  FailureCounts failed;
  bool exhausted = false;   // every config was tried, so a larger budget would add none
  bool lost_cores = false;  // so often that an idle machine might rank the configs otherwise
  double seconds = 0;
  TimeSpent spent;
};

// Throws Interrupted when cancelled, and WorkFailed, with counts by cause and the first message, when no
// config is correct. The log has every finished trial either way.
SearchResult search(Problem& problem, const SearchOptions& options);

}  // namespace autotune::tuner
