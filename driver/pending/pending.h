// The ops that serving has asked for and that no finished search covers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "driver/jobs/tune.h"
#include "runtime/store/demand.h"

namespace autotune::driver {

struct PendingOp {
  std::shared_ptr<const Workload> op;
  Settings settings;                 // with the target and threads that it was served with
  std::optional<SizeBucket> bucket;  // none for a miss, which gets the buckets that `tune` would choose
  Demand served;                     // the reason and the counts
  std::vector<std::string> keys;     // of the demands that it answers

  // From plan_pending().
  double call_ns = 0;
  double over_floor = 0;  // 0 if it was not measured
  double share_of_time = 0;
  std::optional<double> budget_seconds;
};

struct PendingSources {
  std::vector<std::string> profiles;  // folders, or single summaries
  // For a miss that recorded only a name or an id, and a kernel that came without its source. Null if there
  // is no such op.
  std::function<std::shared_ptr<const Workload>(const std::string& name)> find_op;
  bool keep_met = false;  // also the demands that the store has met since
};

struct PendingList {
  std::vector<PendingOp> ops;
  // Left out, each with a note.
  int unrunnable = 0;  // for another machine
  int unknown = 0;     // there is no sound copy of the op
};

// Every provisional bucket, and every demand that the store has not met. Those that it has met are forgotten.
// A target or threads in `settings` take the place of the recorded ones. Throws BadInput for a bad profile.
PendingList find_pending(const Settings& settings, const PendingSources& sources = {});

// Puts the hottest first, and shares the budget of `options` among them. Those that it does not reach are
// taken out, with a note.
void plan_pending(std::vector<PendingOp>& ops, const TuneOptions& options);

// Tunes one with its share. Its demands are forgotten, also if it proves that it cannot be tuned.
std::vector<TuneResult> tune_pending(const PendingOp& pending, TuneOptions options);

// For a command that has run the op itself, with the best known config.
void note_served(const Workload& op, const Settings& settings, const SymbolValues& sizes);

}  // namespace autotune::driver
