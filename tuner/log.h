// search.db: every trial of every search in a store.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tuner/trial.h"

namespace autotune::tuner {

namespace sqlite {
class Database;
}

// One call of search().
struct Run {
  std::int64_t id = 0;
  std::string strategy;
  std::uint64_t seed = 0;
  double unix_time = 0;
  double seconds = 0;
  bool finished = false;  // false if it was interrupted, killed or found nothing correct
  TimeSpent spent;
};

// Processes may share the file; threads each need a Log of their own. Failures throw Unavailable.
class Log {
 public:
  enum class Access { Read, Write };

  // Write creates the file, and sets a damaged one aside. Read changes nothing, and takes a missing file
  // for an empty log. Both refuse a newer schema.
  explicit Log(const std::string& path, Access access = Access::Write);
  ~Log();

  // Where a damaged file was moved on opening, for the caller to tell the user.
  const std::optional<std::string>& set_aside() const { return set_aside_; }

  std::vector<Subject> subjects() const;                    // oldest first
  std::vector<Trial> trials(const std::string& key) const;  // in the order that they ran
  std::vector<Run> runs(const std::string& key) const;

  // The searches most like this one, closest first: stale builds of the op, other devices, the nearest
  // sizes, then other ops with the same knobs.
  std::vector<Prior> relatives(const Subject& subject, const Space& space, int limit) const;

  // Each is one transaction.
  Run begin_run(const Subject& subject, const Space& space, const std::string& strategy, std::uint64_t seed);
  void record(const Run& run, std::span<const Trial> trials);  // also updates the run
  int merge(const Log& other);  // adds the trials that this log lacks, and returns their count
  void erase(const std::string& key);

 private:
  std::unique_ptr<sqlite::Database> database_;
  std::optional<std::string> set_aside_;
};

}  // namespace autotune::tuner
