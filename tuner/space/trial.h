// What a search learns, as it is kept in the log.
#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/space/problem.h"

namespace autotune::tuner {

// What is being tuned. Only `key` decides which trials a search resumes; the rest finds its relatives.
struct Subject {
  std::string name;    // a label
  std::string key;     // op, sizes, target, threads and toolchain: the view's op_key
  std::string op_id;   // what is computed, on any device and with any release
  std::string family;  // equal for ops that differ only in sizes; may be empty
  std::string target;  // the device
  int threads = 1;
  std::vector<double> sizes;  // the tensors' extents, in an order that is the same within a family
  std::vector<Knob> knobs;    // search() fills these in
};

enum class Phase { Search, Final };

constexpr std::string_view phase_name(Phase phase) { return phase == Phase::Search ? "search" : "final"; }

// Among a trial's resources, if its search made that least and not the time.
inline constexpr const char* kCostName = "cost";

struct Trial {
  std::string run;  // the uid of the run that made it; empty until it is read from a log
  Phase phase = Phase::Search;
  Config config;
  bool is_default = false;
  Verdict verdict;
  // Corrected for the machine's drift, so that the trials of a subject compare. NaN for a failure.
  double time_ns = NAN;
  std::vector<double> samples_ns;  // as measured
  Resources resources;
  double compile_seconds = 0;  // of wall time; 0 if an earlier trial paid for the build
  double verify_seconds = 0;
  double timing_seconds = 0;
  double unix_time = 0;

  bool ok() const { return verdict.ok() && std::isfinite(time_ns) && time_ns > 0; }
};

struct TimeSpent {
  double propose = 0;
  double compile = 0;
  double verify = 0;
  double timing = 0;
  double final_round = 0;  // its compiles and checks included
  double log = 0;
};

// The trials of another search, to start warm from.
struct Prior {
  std::vector<Trial> trials;
};

}  // namespace autotune::tuner
