// Commits a running search's best so far as provisional, for serving processes to take up.
#pragma once

#include <optional>

#include "driver/core/buckets.h"
#include "driver/jobs/op_problem.h"
#include "driver/results/result.h"

namespace autotune::driver {

// All that it is given must outlive it.
class Publisher {
 public:
  // `known` is what the store has for the bucket.
  Publisher(const Builder& builder, const SizeBucket& bucket, OpProblem& problem,
            const std::optional<TuneResult>& known);

  // Publishes if the gain is worth it. That takes at most a twentieth of a search's time.
  void offer(const tuner::Progress& progress);

 private:
  bool is_worth_it(const tuner::Progress& progress) const;
  void publish(const tuner::Progress& progress);

  const Builder& builder_;
  const SizeBucket& bucket_;
  OpProblem& problem_;
  bool is_wanted_;
  double due_seconds_;
  std::optional<tuner::Config> latest_;  // that was published, or refused
  double published_ns_ = INFINITY;
};

}  // namespace autotune::driver
