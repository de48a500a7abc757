#include "tuner/search/search.h"

#include <algorithm>
#include <climits>

#include "runtime/base/error.h"
#include "runtime/profile/profile.h"
#include "tuner/log/relatives.h"
#include "tuner/search/cost.h"
#include "tuner/search/final_round.h"
#include "tuner/search/pace.h"
#include "tuner/search/race.h"
#include "tuner/space/machine_failure.h"
#include "tuner/strategy/strategy.h"

namespace autotune::tuner {
namespace {

constexpr int kRelativesUsed = 3;
constexpr int kWidestBatch = 16;  // more proposals than this, with no result between them, are blind
constexpr double kIdleCorePrice = 1e-12;
// Trials in a group share the incumbent's visits, but are chosen without each other's results.
constexpr std::size_t kGroupSize = 2;
constexpr std::size_t kHurriedGroupSize = 5;
constexpr int kTrialsBeforeLimit = 30;
constexpr double kNearLimit = 1.03;
constexpr double kMostStarvedShare = 0.2;
// Waking a team takes about this long, so no config that lost its cores would have beaten such a time.
constexpr double kTooShortToShareNs = 3e3;

class Search {
 public:
  Search(Problem& problem, const SearchOptions& options)
      : space_(problem.space()),
        options_(options),
        random_(~options.seed),
        ledger_(space_, options),
        bench_(problem, ledger_, options.cancelled),
        race_(bench_, ledger_, random_),
        pace_(options, bench_, ledger_) {}

  SearchResult run() {
    start_strategy();
    SearchResult result;
    try {
      explore();
      result = conclude();
    } catch (...) {
      ledger_.save(false);
      throw;
    }
    ledger_.save(true);
    result.seconds = ledger_.seconds();
    result.spent = ledger_.spent();
    return result;
  }

 private:
  void start_strategy() {
    const Stopwatch stopwatch(ledger_, ledger_.spent().propose);
    std::vector<Prior> priors = options_.priors;
    if (options_.log != nullptr && options_.strategy == "model") {
      std::ranges::move(find_relatives(*options_.log, ledger_.subject(), kRelativesUsed),
                        std::back_inserter(priors));
    }
    strategy_ = make_strategy(options_.strategy, space_, options_.seed, priors);
    for (const Entry& entry : ledger_.searched()) strategy_->observe(entry.point, entry.trial.time_ns);
    if (ledger_.default_entry() == nullptr && space_.allows(space_.default_point())) {
      strategy_->reserve(space_.default_point());
      push(space_.default_point());
    }
    retries_ = ledger_.owed_retries();
    for (const Point& point : retries_) strategy_->reserve(point);
  }

  void explore() {
    // The first trial runs however small the budget, so that there is something to commit.
    while (ledger_.searched().empty() || (pace_.has_time_for(1) && !may_stop_early())) {
      const Care care = pace_.is_hurried() ? Care::Hurried : Care::Normal;
      const std::size_t group_size = care == Care::Hurried ? kHurriedGroupSize : kGroupSize;
      while (queue_.size() < group_size && unbuilt_.empty() && enqueue(pace_.new_variant_price())) {
      }
      if (!unbuilt_.empty()) compile_batch();
      if (queue_.empty()) return;
      try_group(group_size, care);
      ledger_.save_if_due();
      report(Phase::Search);
    }
  }

  // Whoever names a number of trials wants that many.
  bool may_stop_early() {
    return !options_.trials && strategy_->may_stop_early() && (pace_.has_stalled() || is_at_limit());
  }

  // Measured once: a search that passes this point with room left keeps its budget.
  bool is_at_limit() {
    if (checked_limit_ || ledger_.trials() - ledger_.resumed() < kTrialsBeforeLimit) return false;
    checked_limit_ = true;
    const Entry* best = ledger_.fastest();
    return best != nullptr && best->build >= 0 && bench_.over_limit(*best) < kNearLimit;
  }

  // The knobs that set the winner apart from the default, by what the best trial without each one lost.
  std::vector<std::string> decisive_knobs(const Config& winner) {
    const Point won = *space_.point(winner), usual = space_.default_point();
    const std::vector<Entry*> ranking = ledger_.ranking();
    std::vector<std::pair<std::ptrdiff_t, std::string>> ranked;
    for (std::size_t k = 0; k < won.size(); ++k) {
      if (won[k] == usual[k]) continue;
      const auto without =
          std::ranges::find(ranking, usual[k], [&](const Entry* entry) { return entry->point[k]; });
      ranked.emplace_back(ranking.begin() - without, space_.knobs()[k].name);
    }
    std::ranges::sort(ranked);
    std::vector<std::string> names;
    names.reserve(ranked.size());
    for (auto& [place, name] : ranked) names.push_back(std::move(name));
    return names;
  }

  bool enqueue(double new_variant_price) {
    if (ledger_.searched().size() + queue_.size() >= options_.trials.value_or(INT_MAX)) return false;
    if (!retries_.empty()) {
      push(std::move(retries_.back()));
      retries_.pop_back();
      return true;
    }
    const Stopwatch stopwatch(ledger_, ledger_.spent().propose);
    const profile::Span span("tuner", "propose");
    PointSet built = bench_.built_variants();
    built.insert(unbuilt_.begin(), unbuilt_.end());
    auto point = strategy_->propose({new_variant_price, &built, &bench_.broken_variants()});
    if (point) push(std::move(*point));
    return point.has_value();
  }

  void push(Point point) {
    if (!bench_.is_built(point)) unbuilt_.insert(space_.variant_of(point));
    queue_.push_back(std::move(point));
    profile::set_counter("pending work", std::ssize(queue_));
  }

  // One compile stops all timing, so every other core may as well compile too.
  void compile_batch() {
    if (!ledger_.searched().empty() && !pace_.can_afford_compile()) {
      std::erase_if(queue_, [&](const Point& point) { return !bench_.is_built(point); });
    } else {
      const std::size_t width = std::min(bench_.compile_width() * pace_.waves_in_batch(), kWidestBatch);
      const std::size_t longest_queue = queue_.size() + width - 1 + strategy_->lookahead();
      while (unbuilt_.size() < width && queue_.size() < longest_queue && enqueue(kIdleCorePrice)) {
      }
      bench_.compile_variants(queue_);
    }
    unbuilt_.clear();
  }

  void try_group(std::size_t group_size, Care care) {
    std::vector<Entry*> group;
    std::vector<Entry*> verified;
    double lean_seconds = 0;
    while (group.size() < group_size && !queue_.empty() &&
           (group.empty() || pace_.has_time_for(group.size() + 1))) {
      group.push_back(&ledger_.add(queue_.front(), Phase::Search));
      queue_.erase(queue_.begin());
      profile::set_counter("pending work", std::ssize(queue_));
      if (!bench_.admit(*group.back())) continue;
      verified.push_back(group.back());
      lean_seconds += group.back()->trial.verify_seconds;
    }
    lean_seconds += race_.run(verified, care);
    pace_.note_trials(group.size(), lean_seconds, race_.call_ns());
    const Stopwatch stopwatch(ledger_, ledger_.spent().propose);
    for (const Entry* entry : group) strategy_->observe(entry->point, entry->trial.time_ns);
  }

  void report(Phase phase) {
    if (!options_.on_progress) return;
    Progress progress{phase, ledger_.trials(), ledger_.failures(), ledger_.seconds()};
    if (options_.budget_seconds)
      progress.fraction = progress.seconds / std::max(*options_.budget_seconds, progress.seconds + 1e-9);
    if (options_.trials)
      progress.fraction =
          std::clamp(1.0 * progress.trials / std::max(*options_.trials, 1), progress.fraction, 1.0);
    if (const Entry* entry = ledger_.default_entry()) progress.default_ns = real_time_ns(entry->trial);
    if (const Entry* best = ledger_.fastest()) {
      progress.best_ns = real_time_ns(best->trial);
      if (best->build >= 0) progress.best = best->candidate();
    }
    options_.on_progress(progress);
  }

  SearchResult conclude() {
    if (ledger_.searched().empty()) bad_input("found no config that meets the constraints");
    profile::set_counter("pending work", 0);
    const profile::Span span("tuner", "final round");
    const std::vector<Entry*> leaders = race_.playoff(options_.topn, pace_.playoff_seconds());
    report(Phase::Final);
    const Stopwatch stopwatch(ledger_, ledger_.spent().final_round);
    FinalRanking ranking =
        run_final_round(bench_, ledger_, leaders, options_.topn, pace_.final_timing_seconds(), random_);
    const FailureCounts failed = ledger_.failures();
    if (ranking.top.empty()) {
      std::string first = ledger_.first_failure();
      if (const std::string compiler = ledger_.first_failure(Status::Compile);
          !compiler.empty() && compiler != first)
        first += "\nfirst compiler message: " + compiler;
      fail(ErrorKind::WorkFailed,
           "no correct config among {} tried ({} compile, {} crash, {} timeout, {} wrong){}{}",
           ledger_.trials(), failed.compile, failed.crash, failed.timeout, failed.wrong,
           first.empty() ? "" : "\nfirst failure: ", first);
    }
    const bool lost_cores = ranking.top.front().time_ns > kTooShortToShareNs &&
                            (ranking.has_starved || starved_trials() > kMostStarvedShare * ledger_.trials());
    std::vector<std::string> decisive = decisive_knobs(ranking.top.front().candidate.config);
    return {.top = std::move(ranking.top),
            .decisive = std::move(decisive),
            .default_ns = ranking.default_ns,
            .trials = ledger_.trials(),
            .resumed = ledger_.resumed(),
            .failed = failed,
            .exhausted = strategy_->is_exhausted(ledger_.trials()),
            .lost_cores = lost_cores};
  }

  double starved_trials() {
    return static_cast<double>(std::ranges::count_if(
        ledger_.searched(), [](const Entry& entry) { return was_starved(entry.trial.verdict); }));
  }

  const Space& space_;
  const SearchOptions& options_;
  Random random_;
  Ledger ledger_;
  Bench bench_;
  Race race_;
  Pace pace_;
  std::unique_ptr<Strategy> strategy_;
  bool checked_limit_ = false;
  std::vector<Point> retries_;  // they come before any proposal
  std::vector<Point> queue_;    // proposed, and not yet tried
  PointSet unbuilt_;            // the variants that the queue is waiting for
};

}  // namespace

SearchResult search(Problem& problem, const SearchOptions& options) {
  if (options.topn < 0) bad_input("topn must be 0 or more, not {}", options.topn);
  if (options.trials && *options.trials < 1) bad_input("trials must be 1 or more, not {}", *options.trials);
  if (options.budget_seconds && !(*options.budget_seconds >= 0))
    bad_input("the budget must be 0 seconds or more");
  return Search(problem, options).run();
}

}  // namespace autotune::tuner
