// What a search needs from the thing that it tunes: a generated op, a user's kernel or a recorded space.
//
// A candidate's failure is a value. An exception (no device, Ctrl-C) ends the search, with its trials kept.
// The search calls from one thread, one method at a time, so nothing compiles while something is timed.
#pragma once

#include <cmath>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/space/space.h"

namespace autotune::tuner {

enum class Status { Ok, Compile, Crash, Timeout, Wrong };

std::string_view status_name(Status status);  // as in the log: ok, compile, crash, timeout, wrong
std::optional<Status> parse_status(std::string_view name);

struct Verdict {
  Status status = Status::Ok;
  std::string message;  // the compiler's output, the signal, the first mismatch

  bool ok() const { return status == Status::Ok; }
};

using BuildId = std::int64_t;                     // the problem's own handle for a compiled library
using Resources = std::map<std::string, double>;  // from the compiler: registers, spill_bytes, shared_bytes

enum class BuildMode {
  Shared,  // serves every config with the same variant knobs; asked for once a variant
  Frozen,  // serves this config alone, with its tiling as constants: what ships if it wins
};

struct Build {
  Verdict verdict;
  BuildId id = -1;
  Resources resources;
};

struct Candidate {
  BuildId build = -1;
  Config config;
};

struct TimingRequest {
  int warmup_calls = 0;  // untimed, straight before the first sample
  int calls_per_sample = 1;
  int samples = 1;
};

struct Timing {
  Verdict verdict;
  std::vector<double> samples_ns;  // for each sample, its time over its calls
  bool lost_cores = false;         // other work kept its threads waiting, so the samples say little
  Resources measures;              // whatever else was counted, for one call
  std::optional<double> cost;      // what to make least in place of the time; of any sign
};

class Problem {
 public:
  virtual ~Problem() = default;

  virtual const Space& space() const = 0;

  // How many compiles run at once.
  virtual int compile_width() const { return 1; }

  // False if a frozen build is the shared one again, and so costs no compile.
  virtual bool freezes() const { return true; }

  // How many times longer verifying a frozen build takes than a shared one.
  virtual int final_checks() const { return 1; }

  // A verified candidate's time over the least that the machine could take. NaN if that is not known.
  virtual double over_limit(const Candidate& /*candidate*/) { return NAN; }

  // Returns one build for each config, in order. Builds stay usable as long as the problem lives.
  virtual std::vector<Build> compile(std::span<const Config> configs, BuildMode mode) = 0;

  // Runs the candidate and checks its output. Always comes before the candidate's first timing.
  virtual Verdict verify(const Candidate& candidate) = 0;

  // Called a few times for each candidate, in turn with the incumbent and up to a dozen others.
  virtual Timing time(const Candidate& candidate, const TimingRequest& plan) = 0;
};

}  // namespace autotune::tuner
