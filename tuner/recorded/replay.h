// A recording as a problem to search, with no device.
#pragma once

#include <unordered_map>

#include "tuner/recorded/recording.h"
#include "tuner/space/random.h"

namespace autotune::tuner {

// Its space allows exactly the recorded configs.
class RecordedProblem : public Problem {
 public:
  // Throws BadInput if the configs do not all have the same knobs.
  explicit RecordedProblem(const Recording& recording);

  const Space& space() const override { return space_; }
  std::vector<Build> compile(std::span<const Config> configs, BuildMode mode) override;
  Verdict verify(const Candidate& candidate) override;
  Timing time(const Candidate& candidate, const TimingRequest& plan) override;

  double recorded_ns(const Point& point) const { return outcomes_.at(point).time_ns; }  // NaN for a failure
  double optimum_ns() const { return optimum_ns_; }
  bool has_default() const { return has_default_; }  // other tools' files name none

 private:
  struct Outcome {
    Status status = Status::Ok;
    double time_ns = NAN;
  };

  Space space_;
  std::unordered_map<Point, Outcome, PointHash> outcomes_;
  double optimum_ns_ = NAN;
  bool has_default_ = false;
};

struct ReplayOptions {
  std::string strategy = "model";
  int trials = 100;
  std::uint64_t seed = 0;
  double noise = 0;  // the deviation of the logarithm of a factor on each time that the strategy sees
  std::span<const Prior> priors;
  std::function<bool()> cancelled;
};

struct ReplayResult {
  int trials = 0;  // fewer than asked only if the space has no more
  int failed = 0;
  Config config;                   // the one that looked fastest; empty if all failed
  std::vector<double> history_ns;  // after each trial, the recorded time of the config that looked fastest
  double propose_seconds = 0;      // all of the strategy's work
};

ReplayResult replay(const RecordedProblem& problem, const ReplayOptions& options);

}  // namespace autotune::tuner
