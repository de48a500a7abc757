#include "driver/jobs/tune.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "driver/core/stopwatch.h"
#include "driver/jobs/explanation.h"
#include "driver/jobs/op_problem.h"
#include "driver/jobs/publisher.h"
#include "driver/jobs/tune_model.h"
#include "driver/measure/locks.h"
#include "driver/results/choose_kernel.h"
#include "driver/results/commit.h"
#include "driver/results/session_records.h"
#include "runtime/base/error.h"
#include "runtime/profile/profile.h"
#include "runtime/store/usage.h"
#include "runtime/system/cpu.h"
#include "runtime/system/files.h"
#include "runtime/text/words.h"
#include "tuner/log/log.h"
#include "tuner/strategy/strategy.h"

namespace autotune::driver {
namespace {

// A search that is short already would otherwise try next to nothing.
tuner::SearchOptions less_reference(tuner::SearchOptions options, double reference_seconds) {
  constexpr double kSecondsKept = 5;
  if (std::optional<double>& budget = options.budget_seconds)
    budget = std::max(*budget - reference_seconds, std::min(*budget, kSecondsKept));
  return options;
}

class Tuning {
 public:
  Tuning(const Op& op, const Settings& settings, const TuneOptions& options)
      : op_(op), settings_(settings), options_(options), builder_(op, settings), store_(settings.store) {}

  TuneResult tune(const SizeBucket& bucket) {
    TuneResult result = store_.is_bundle() ? from_bundle(bucket) : from_store_or_search(bucket);
    result.name = op_.info().identifier;
    result.top.resize(std::min<std::size_t>(result.top.size(), ranks_of(options_.topn.value_or(0))));
    if (!settings_.output_path.empty() && !store_.is_bundle()) {
      for (RankedResult& ranked : result.top)
        ranked.folder = builder_.keep_folder(ranked.config, builder_.shipped_mode());
    }
    return result;
  }

 private:
  TuneResult from_bundle(const SizeBucket& bucket) {
    if (options_.force) fail(ErrorKind::Unavailable, "{} is a bundle, which is read-only", store_.root());
    return *find_committed(builder_, bucket.sizes);
  }

  TuneResult from_store_or_search(const SizeBucket& bucket) {
    std::optional<TuneResult> known = committed(bucket);
    if (known && answers(*known)) return under_this_name(*known);

    require_runnable(builder_.target());
    store_.create();
    make_folders(store_.root() + "/locks");
    const WaitingLock only_search(
        store_.root() + "/locks/" + bucket_key(builder_, bucket), settings_,
        fmt::format("waiting for another process that is tuning {}", op_.info().identifier));
    known = committed(bucket);
    if (known && answers(*known)) return under_this_name(*known);
    return search(bucket, known);
  }

  std::optional<TuneResult> committed(const SizeBucket& bucket) const {
    return committed_at(store_, op_, builder_.build_id(), bucket.sizes);
  }

  TuneResult under_this_name(const TuneResult& result) const {
    adopt_committed(store_, op_, op_.naming());
    return result;
  }

  bool retries_timeouts(const TuneResult& known) const {
    return allows_longer_calls(known.effort, known.failed.timeout, settings_);
  }

  // Damaged files must be made again, with no more effort than before.
  Shortfall lack_of(const TuneResult& known) const {
    if (known.provisional) return Shortfall::Trials;
    const Shortfall lack = shortfall(known.effort, known.failed.timeout, op_, settings_, options_);
    return known.top.empty() ? std::max(lack, Shortfall::Ranks) : lack;
  }

  bool answers(const TuneResult& known) const { return lack_of(known) == Shortfall::None; }

  bool only_ranks_again(const std::optional<TuneResult>& known) const {
    return known && lack_of(*known) != Shortfall::Trials;
  }

  // How many of the trials that a search resumes came from other strategies or seeds than its own.
  int trials_of_other_approaches(const std::optional<TuneResult>& known, const tuner::Log& log) const {
    if (!known || known->provisional) return 0;
    const int others = known->trials - Effort(known->effort).approach_of(options_).limits.trials;
    if (others <= 0) return 0;
    const auto logged =
        std::ranges::count(log.trials(known->key), tuner::Phase::Search, &tuner::Trial::phase);
    return std::min(others, static_cast<int>(logged));
  }

  Effort effort_after(const std::optional<TuneResult>& known, const tuner::SearchOptions& asked,
                      const tuner::SearchResult& found, int trials_of_others) const {
    Effort effort = known ? known->effort : Effort{};
    effort.topn = asked.topn;
    effort.trials = std::max({effort.trials, asked.trials.value_or(0), found.trials});
    // A long final round is no search, and must not answer for a larger budget.
    if (only_ranks_again(known)) return effort;
    const double budget = asked.budget_seconds.value_or(found.seconds);
    effort.budget_seconds = std::max(effort.budget_seconds, budget);
    effort.timeout_seconds = std::max(effort.timeout_seconds, settings_.timeout_seconds.value_or(0));
    effort.of_spec = limits_of_spec(op_);
    SearchLimits& own = effort.approach_of(options_).limits;
    own = {std::max(own.budget_seconds, budget),
           std::max(own.trials, std::max(asked.trials.value_or(0), found.trials) - trials_of_others)};
    return effort;
  }

  tuner::SearchOptions search_options(const SizeBucket& bucket,
                                      const std::optional<TuneResult>& known) const {
    const bool finished_before = known && !known->provisional;
    tuner::SearchOptions search{
        .budget_seconds = options_.budget_seconds,
        .trials = options_.trials,
        .topn = options_.topn.value_or(finished_before ? known->effort.topn : kDefaultTopN),
        .strategy = options_.strategy.value_or(kDefaultStrategy),
        .seed = options_.seed.value_or(0),
        .retry_timeouts = known && retries_timeouts(*known)};
    if (only_ranks_again(known)) {
      // Places that the logged trials cannot fill take new ones, unless --trials bounds those.
      search.trials = std::max({known->trials, options_.trials ? 0 : options_.topn.value_or(0), 1});
    } else if (!search.trials && !search.budget_seconds) {
      search.trials = op_.info().trials;
      search.budget_seconds = op_.info().budget_seconds;
      if (!search.trials && !search.budget_seconds) search.budget_seconds = kDefaultBudgetSeconds;
    }
    search.subject = search_subject(builder_, bucket);
    search.cancelled = settings_.cancelled;
    return search;
  }

  TuneResult search(const SizeBucket& bucket, const std::optional<TuneResult>& known) {
    tuner::Log log(store_.database_path());
    // Damage may show at any read.
    std::optional<std::string> noted;
    const auto note_damage = [&] {
      if (std::exchange(noted, log.set_aside()) != log.set_aside())
        settings_.note("the log was damaged, and is now " + *log.set_aside());
    };
    note_damage();
    tuner::SearchOptions options = search_options(bucket, known);
    options.log = &log;
    const int trials_of_others = trials_of_other_approaches(known, log);
    // Or the trials so far would use up the limit, and leave a new strategy none.
    if (options.trials && names_approach(options_) && !only_ranks_again(known))
      *options.trials += std::min(trials_of_others, INT_MAX - *options.trials);

    const WaitingLock quiet_machine = lock_machine(settings_);
    const profile::Span span(
        "search", op_.info().name + (bucket.sizes.empty() ? "" : " at ") + sizes_text(bucket.sizes));
    const Stopwatch stopwatch;
    OpProblem problem(builder_, bucket.sizes);
    const double reference_seconds = stopwatch.seconds();
    Publisher publisher(builder_, bucket, problem, known);
    options.on_progress = [&](const tuner::Progress& progress) {
      note_damage();
      publisher.offer(progress);
      if (options_.on_progress) options_.on_progress(bucket.sizes, progress);
    };
    const tuner::SearchResult found = tuner::search(
        problem, less_reference(options, reference_seconds + problem.reference_seconds_to_ship()));
    note_damage();

    // Gauging the limit takes a compile, which a short search would feel.
    constexpr double kShortestGaugedSeconds = 2;
    const Limit limit = options.budget_seconds.value_or(0) < kShortestGaugedSeconds
                            ? Limit{}
                            : problem.limit_of(found.top.front().candidate);
    const TuneResult summary{.key = options.subject.key,
                             .reference = op_.info().reference,
                             .trials = found.trials,
                             .seconds = reference_seconds + found.seconds,
                             .failed = found.failed,
                             .effort = effort_after(known, options, found, trials_of_others),
                             .default_config = problem.space().config(problem.space().default_point()),
                             .default_ns = found.default_ns,
                             .explanation = explain(found, builder_.source(), limit)};
    std::vector<RankedResult> ranking;
    ranking.reserve(found.top.size());
    for (const tuner::Ranked& ranked : found.top) {
      ranking.push_back({ranked.candidate.config, false, ranked.time_ns, ranked.low_ns, ranked.high_ns,
                         problem.library(ranked.candidate.build)});
    }
    const profile::Span committing("tuner", "commit");
    if (found.lost_cores) {
      settings_.note(
          fmt::format("other work took the cores while {} was timed, so this search is not final: "
                      "tune again when the machine is idle, or with fewer --threads",
                      op_.info().identifier));
    }
    return commit_bucket(builder_, bucket, ranking, write_details(summary), found.lost_cores);
  }

  const Op& op_;
  const Settings& settings_;
  const TuneOptions& options_;
  Builder builder_;  // one for all the buckets, which so share their compiles
  Store store_;
};

std::vector<TuneResult> tune_op(const Op& op, const Settings& settings, const TuneOptions& options) {
  Tuning tuning(op, settings, options);
  std::vector<TuneResult> results;
  for (const SizeBucket& bucket :
       options.bucket ? std::vector{*options.bucket} : plan_buckets(op.signature(), options.dims)) {
    results.push_back(tuning.tune(bucket));
    if (options.on_result) options.on_result(results.back());
  }
  return results;
}

}  // namespace

void check_tune_options(const TuneOptions& options) {
  if (options.topn.value_or(0) < 0) bad_input("topn must be 0 (all) or more, not {}", *options.topn);
  if (options.trials.value_or(1) < 1) bad_input("trials must be 1 or more, not {}", *options.trials);
  const double budget = options.budget_seconds.value_or(0);
  if (!(budget >= 0) || std::isinf(budget))
    bad_input("the budget must be a time of 0 or more, not {}", budget);
  const std::vector<std::string> strategies = tuner::strategy_names();
  if (options.strategy && std::ranges::count(strategies, *options.strategy) == 0) {
    bad_input("unknown strategy {}: use {}", quote_name(*options.strategy), fmt::join(strategies, ", "));
  }
}

std::vector<TuneResult> tune(const Workload& workload, const Settings& settings, const TuneOptions& options) {
  check_tune_options(options);
  profile::set_component("tuner");
  std::vector<TuneResult> results = workload.is_cut() ? tune_model(workload, settings, options)
                                                      : tune_op(workload.whole(), settings, options);
  publish_session_entry(Store(settings.store), workload.session_entry());
  return results;
}

}  // namespace autotune::driver
