// The trials of one search, and their way into the log.
#pragma once

#include <deque>
#include <vector>

#include "tuner/log/log.h"
#include "tuner/search/search.h"

namespace autotune::tuner {

struct Entry {
  Point point;
  Trial trial;
  BuildId build = -1;    // set once it has been verified in this run
  double call_ns = NAN;  // the last time measured, drift included
  bool is_saved = false;
  int starved_lead = 0;  // the timings that lost their cores, less those that did not

  Candidate candidate() const { return {build, trial.config}; }
};

class Ledger {
 public:
  // Starts with the trials that the log has for the subject.
  Ledger(const Space& space, const SearchOptions& options);

  const Subject& subject() const { return run_.subject; }
  double seconds() const { return clock_() - start_; }
  TimeSpent& spent() { return run_.spent; }

  // The reference stays valid. An entry counts, and is logged, once it has a time or a failure.
  Entry& add(const Point& point, Phase phase);

  std::deque<Entry>& searched() { return searched_; }
  // Those that failed in an earlier run, perhaps through no fault of their own.
  const std::vector<Point>& owed_retries() const { return owed_retries_; }
  int resumed() const { return resumed_; }
  int trials() const;
  FailureCounts failures() const;
  Entry* default_entry();
  Entry* fastest();
  std::vector<Entry*> ranking();  // the correct trials, fastest first
  std::string first_failure(std::optional<Status> status = {}) const;

  void save_if_due();
  void save(bool finished);

 private:
  void resume(bool retry_timeouts);

  const Space& space_;
  Log* log_;
  std::function<double()> clock_;
  double start_;
  double next_save_;
  Run run_;
  std::deque<Entry> searched_;
  std::deque<Entry> finalists_;
  std::vector<Point> owed_retries_;
  int resumed_ = 0;
};

// Adds the length of its life to a total.
class Stopwatch {
 public:
  Stopwatch(const Ledger& ledger, double& total) : ledger_(ledger), total_(total), start_(ledger.seconds()) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() { total_ += ledger_.seconds() - start_; }

 private:
  const Ledger& ledger_;
  double& total_;
  double start_;
};

}  // namespace autotune::tuner
