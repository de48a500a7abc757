#include "driver/jobs/publisher.h"

#include <algorithm>

#include "driver/core/stopwatch.h"
#include "driver/results/commit.h"
#include "runtime/base/error.h"
#include "runtime/profile/profile.h"

namespace autotune::driver {
namespace {

constexpr double kLeastSecondsBetween = 0.5;
constexpr double kSearchOverPublishing = 20;
constexpr double kCallsToVerify = 10;
constexpr double kLeastGain = 1.02;  // each update makes a serving process pack its constants again
constexpr double kNearlyDone = 0.9;

}  // namespace

Publisher::Publisher(const Builder& builder, const SizeBucket& bucket, OpProblem& problem,
                     const std::optional<TuneResult>& known)
    : builder_(builder),
      bucket_(bucket),
      problem_(problem),
      is_wanted_(!known || known->provisional),
      due_seconds_(kLeastSecondsBetween) {
  if (known && !known->top.empty()) latest_ = known->top.front().config;
}

bool Publisher::is_worth_it(const tuner::Progress& progress) const {
  const double seconds_to_verify =
      kCallsToVerify * progress.best_ns * 1e-9 + problem_.reference_seconds_to_ship();
  return is_wanted_ && progress.phase == tuner::Phase::Search && progress.fraction < kNearlyDone &&
         progress.best &&
         progress.seconds >= std::max(due_seconds_, kSearchOverPublishing * seconds_to_verify) &&
         progress.best->config != latest_ && progress.best_ns * kLeastGain < published_ns_;
}

void Publisher::offer(const tuner::Progress& progress) {
  if (!is_worth_it(progress)) return;
  const Stopwatch stopwatch;
  try {
    publish(progress);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unavailable) throw;
    is_wanted_ = false;  // the search is still of use if the disk has room again by its end
    builder_.settings().note(fmt::format("the best so far is not published: {}", error.what()));
  }
  due_seconds_ =
      progress.seconds + std::max(kLeastSecondsBetween, kSearchOverPublishing * stopwatch.seconds());
}

void Publisher::publish(const tuner::Progress& progress) {
  const profile::Span span("tuner", "publish");
  const tuner::Candidate& best = *progress.best;
  latest_ = best.config;
  if (!problem_.verify_to_ship(best).ok()) return;
  const tuner::Space& space = problem_.space();
  const TuneResult summary{.key = bucket_key(builder_, bucket_),
                           .trials = progress.trials,
                           .seconds = progress.seconds,
                           .failed = progress.failed,
                           .default_config = space.config(space.default_point()),
                           .default_ns = progress.default_ns};
  const double time = progress.best_ns;
  const RankedResult ranked{best.config, false, time, time, time, problem_.library(best.build)};
  commit_bucket(builder_, bucket_, {&ranked, 1}, write_details(summary), true);
  published_ns_ = time;
}

}  // namespace autotune::driver
