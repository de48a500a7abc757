#include "driver/jobs/tune_model.h"

#include <algorithm>
#include <deque>

#include "driver/core/stopwatch.h"
#include "driver/jobs/defer.h"
#include "driver/jobs/model_record.h"
#include "driver/jobs/plan_round.h"
#include "driver/measure/locks.h"
#include "driver/measure/testbed.h"
#include "driver/results/commit.h"
#include "driver/results/ready_kernels.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/system/cpu.h"
#include "tuner/space/share_budget.h"
#include "tuner/space/statistics.h"

namespace autotune::driver {
namespace {

constexpr double kUsualSecondsAtEachPoint = 10;
// A shorter search does little but compile the default again.
constexpr double kShortestUsefulSearchSeconds = 0.5;
// Of the budget, for whole runs. Each of their plans packs the weights again.
constexpr double kPlanRoundShare = 0.1;
constexpr double kRunsInPlanRound = 40;
constexpr std::int64_t kMostPlanRoundWeights = 256 << 20;

// A piece at one set of sizes, which several of the model's points may share.
struct Job {
  const Op* op = nullptr;
  UnitUse use;
  TuneResult result;
  double time_ns = NAN;  // of a call, with the best kernel so far
  double weight = 0;     // its share of the time at each point, summed
  bool reported = false;
  bool awaits_whole_runs = false;        // it had no search before this one
  std::optional<RankedResult> fallback;  // its default, if that served then
  double default_ns = NAN;               // within a whole run
};

struct Point {
  SymbolValues sizes;
  std::vector<std::pair<Job*, int>> calls;
  std::optional<TuneResult> known;
};

double time_default(const Job& job, const Settings& settings) {
  Builder builder(*job.op, settings);
  require_memory_to_check(job.op->signature(), job.use.sizes);
  Testbed testbed(builder, job.use.sizes, {job.op->sample_inputs(job.use.sizes, 0)});
  const RankedResult& kernel = job.result.top.front();
  const tuner::Timing timing =
      testbed.time({kernel.library, kernel.config}, {.warmup_calls = 1, .samples = 3});
  return timing.verdict.ok() ? tuner::median(timing.samples_ns) : NAN;  // its search will say what is wrong
}

class ModelTuning {
 public:
  ModelTuning(const Workload& model, const Settings& settings, const TuneOptions& options)
      : model_(model), settings_(settings), options_(options), record_(model, settings) {
    for (const SizeBucket& point : model.plan_sizes(options.dims)) add_point(point.sizes);
    piece_settings_.conditions.has_reader = true;
    piece_settings_.conditions.has_cold_constants =
        record_.target().is_host() && weight_bytes() > host_cpu().l3_bytes / 2;
    budget_ = options.budget_seconds;
    if (!budget_ && !options.trials) budget_ = kUsualSecondsAtEachPoint * static_cast<double>(points_.size());
  }

  std::vector<TuneResult> run() && {
    const bool is_bundle = Store(settings_.store).is_bundle();
    if (is_bundle && options_.force) fail(ErrorKind::Unavailable, "a bundle is read-only");
    bool answered =
        is_bundle || std::ranges::all_of(points_, [&](const Point& point) { return answers(point.known); });
    if (!answered && budget_ != 0) require_runnable(record_.target());
    answered &= commit_defaults();
    if (!answered && budget_ != 0) {
      // From here on the model runs, even if the search is stopped.
      if (!points_.front().known) {
        record_.commit(total_at(points_.front(), {kDefaultTopN}));
        record_.require_to_run({&points_.front().sizes, 1});
      }
      search();
      if (handed_out_seconds_) return {};
      for (Point& point : points_) settle_by_whole_runs(point);
    }
    for (Job& job : jobs_) report(job);
    if (answered) adopt_committed(Store(settings_.store), model_.whole(), model_.naming());
    std::vector<TuneResult> totals;
    std::vector<SymbolValues> committed;
    for (const Point& point : points_) {
      if (answered && (is_bundle || !has_news(point))) {
        totals.push_back(*point.known);
      } else {
        totals.push_back(record_.commit(total_at(point, answered ? point.known->effort : effort_at(point))));
        committed.push_back(point.sizes);
      }
    }
    if (!committed.empty() && options_.tries_model) record_.require_to_run(committed);
    for (TuneResult& total : totals) emit(std::move(total));
    if (!model_.can_run()) {
      fail(ErrorKind::WorkFailed, "the model cannot run, and only its other pieces are committed: {}",
           model_.coverage().refusal);
    }
    return std::move(results_);
  }

 private:
  bool answers(const std::optional<TuneResult>& known) const {
    const bool wants_no_search = options_.budget_seconds == 0 && !options_.force;
    return known && (wants_no_search || shortfall(known->effort, known->failed.timeout, model_.whole(),
                                                  settings_, options_) == Shortfall::None);
  }

  // That one run reads.
  std::int64_t weight_bytes() const {
    std::int64_t total = 0;
    for (const auto& [job, calls] : points_.front().calls) {
      const Work work = job->op->work(job->use.sizes);
      for (std::size_t i = 0; const TensorSpec& input : job->op->signature().inputs)
        total += work.bytes[i++] * (input.constant ? calls : 0);
    }
    return total;
  }

  void add_point(const SymbolValues& sizes) {
    Point& point = points_.emplace_back(Point{sizes, {}, record_.find(sizes)});
    for (UnitUse& use : model_.units_at(sizes)) {
      const auto calls = static_cast<int>(use.steps.size());
      const auto same = std::ranges::find_if(
          jobs_, [&](const Job& job) { return job.use.unit == use.unit && job.use.sizes == use.sizes; });
      const Op* op = &use.unit->whole();
      point.calls.emplace_back(same != jobs_.end() ? &*same : &jobs_.emplace_back(Job{op, std::move(use)}),
                               calls);
    }
    // A pending piece has no time of its own in the store.
    if (!point.known || point.known->model->pieces.size() != point.calls.size()) return;
    for (std::size_t i = 0; i < point.calls.size(); ++i)
      point.calls[i].first->time_ns = point.known->model->pieces[i].best_ns;
  }

  static void take_result(Job& job, TuneResult result) {
    job.result = std::move(result);
    job.result.name = job.op->info().identifier;
    if (job.result.top.front().time_ns > 0) job.time_ns = job.result.top.front().time_ns;
  }

  // Gives each job a kernel. Returns whether the store had them all.
  bool commit_defaults() {
    std::vector<DeferredOp> wanted;
    wanted.reserve(jobs_.size());
    for (const Job& job : jobs_)
      wanted.push_back({job.op, job.use.sizes, static_cast<int>(job.use.steps.size())});
    std::vector<Deferral> deferrals = defer(wanted, settings_);
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      if (!deferrals[i].result) fail(ErrorKind::WorkFailed, "{}", deferrals[i].failure);
      take_result(jobs_[i], std::move(*deferrals[i].result));
    }
    return std::ranges::all_of(jobs_, [](const Job& job) { return job.result.cached; });
  }

  // Each point counts alike, or the largest would take all.
  void weigh_jobs() {
    const WaitingLock quiet_machine = lock_machine(settings_);
    for (Job& job : jobs_) {
      if (std::isnan(job.time_ns)) job.time_ns = time_default(job, piece_settings_);
    }
    const auto time_of = [](const Job* job, int calls) { return calls * std::fmax(job->time_ns, 1.0); };
    for (const Point& point : points_) {
      double total = 0;
      for (const auto& [job, calls] : point.calls) total += time_of(job, calls);
      for (const auto& [job, calls] : point.calls) job->weight += time_of(job, calls) / total;
    }
  }

  // Hottest first. What one search leaves or overruns is shared among the rest.
  void search() {
    if (budget_) weigh_jobs();
    if (options_.pieces_are_done) return;
    keep_fallbacks();
    std::vector<Job*> waiting;
    for (Job& job : jobs_) {
      if (needs_search(job) || options_.budget_seconds) {
        waiting.push_back(&job);
      } else {
        tune_job(job, std::nullopt);
      }
    }
    std::ranges::stable_sort(waiting, std::greater(), &Job::weight);
    for (std::span<Job*> rest = waiting; !rest.empty(); rest = rest.subspan(1)) {
      Job& job = *rest.front();
      if (!budget_) {
        tune_job(job, std::nullopt);
      } else if (const std::optional<double> share = share_of_first(rest)) {
        tune_job(job, is_tuned_by_another(job, *share) ? std::nullopt : share);
      }
    }
    if (!failures_.empty()) fail(ErrorKind::WorkFailed, "{}", failures_);
  }

  double plan_round_seconds() const {
    const bool is_possible = budget_ && !options_.hand_out_search && model_.can_run() &&
                             runs_here(record_.target()) && weight_bytes() <= kMostPlanRoundWeights;
    return is_possible ? kPlanRoundShare * *budget_ : 0;
  }

  // A search replaces them in the store.
  void keep_fallbacks() {
    if (plan_round_seconds() == 0) return;
    for (Job& job : jobs_) {
      const RankedResult& first = job.result.top.front();
      job.awaits_whole_runs = job.result.provisional;
      if (!job.result.provisional || first.config != job.result.default_config) continue;
      job.fallback = {first.config, true};
      job.fallback->library = keep_library(whole_builder_, first.library);
    }
  }

  void settle_by_whole_runs(Point& point) {
    const double seconds = plan_round_seconds() / static_cast<double>(points_.size());
    if (!(kRunsInPlanRound * total_at(point, {}).top.front().time_ns * 1e-9 < seconds)) return;
    std::vector<std::vector<RankedResult>> finalists;
    std::vector<std::vector<Built>> kernels;
    for (const auto& [job, calls] : point.calls) {
      kernels.emplace_back();
      for (const RankedResult& finalist : finalists.emplace_back(
               plan_finalists(whole_builder_, job->result, job->awaits_whole_runs, job->fallback)))
        kernels.back().push_back({finalist.library, finalist.config});
    }
    const auto outcomes = run_plan_round(model_, whole_builder_, point.sizes, kernels, seconds / 2);
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      Job& job = *point.calls[i].first;
      if (const std::size_t winner = outcomes[i].winner; winner > 0)
        take_result(job,
                    promote(Builder(*job.op, settings_), job.use.sizes, job.result, finalists[i][winner]));
      job.time_ns = outcomes[i].call_ns[outcomes[i].winner];
      const auto usual = std::ranges::find_if(finalists[i], &RankedResult::is_default);
      if (usual != finalists[i].end()) job.default_ns = outcomes[i].call_ns[usual - finalists[i].begin()];
      job.awaits_whole_runs = false;  // another point must not undo this
    }
  }

  bool needs_search(const Job& job) const {
    const TuneResult& known = job.result;
    return options_.force || known.provisional || asks_for_new_approach(known.effort, options_) ||
           allows_longer_calls(known.effort, known.failed.timeout, settings_);
  }

  bool has_had_search(const Op* op) const {
    return std::ranges::any_of(jobs_,
                               [&](const Job& job) { return job.op == op && !job.result.provisional; });
  }

  // Nothing if the time left is too short for it. Every piece is searched at one point at least, however.
  std::optional<double> share_of_first(std::span<Job* const> jobs) const {
    const double left =
        std::max(*budget_ - plan_round_seconds() - clock_.seconds() - handed_out_seconds_.value_or(0), 0.0);
    std::vector<tuner::BudgetClaim> claims;
    std::set<const Op*> seen;
    for (const Job* job : jobs) {
      const bool is_owed = seen.insert(job->op).second && !has_had_search(job->op);
      if (is_owed || static_cast<double>(claims.size() + 1) * kShortestUsefulSearchSeconds <= left) {
        claims.push_back({job->weight});
      } else if (claims.empty()) {
        return std::nullopt;
      }
    }
    return tuner::share_budget(left, claims).front();
  }

  // Shares follow timings, so a model with the same layers as another would otherwise search half of them
  // again.
  bool is_tuned_by_another(const Job& job, double share) const {
    return !needs_search(job) && share <= 2 * job.result.effort.budget_seconds &&
           std::ranges::none_of(points_, [](const Point& point) { return point.known.has_value(); });
  }

  void tune_job(Job& job, std::optional<double> seconds) {
    if (options_.hand_out_search) {
      options_.hand_out_search(*job.op, dims_at(job.use.sizes), seconds);
      handed_out_seconds_ = handed_out_seconds_.value_or(0) + seconds.value_or(0);
      job.result.provisional = false;  // for the shares of the others, it has had its search
      return;
    }
    TuneOptions options = options_;
    options.budget_seconds = seconds;
    options.dims = dims_at(job.use.sizes);
    options.on_result = nullptr;
    if (options.on_piece) options.on_piece(*job.op);
    try {
      take_result(job, tune(*job.use.unit, piece_settings_, options).front());
      if (!job.awaits_whole_runs) report(job);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::WorkFailed) throw;
      if (job.result.provisional) record_.withdraw();  // no kernel of the piece has passed a search
      failures_ +=
          fmt::format("{}{}: {}", failures_.empty() ? "" : "\n", job.op->info().identifier, error.what());
    }
  }

  void report(Job& job) {
    if (std::exchange(job.reported, true)) return;
    TuneResult result = job.result;
    result.top.resize(std::min<std::size_t>(result.top.size(), ranks_of(options_.topn.value_or(0))));
    emit(std::move(result));
  }

  void emit(TuneResult result) {
    results_.push_back(std::move(result));
    if (options_.on_result) options_.on_result(results_.back());
  }

  // Whether a piece that was pending has been tuned on its own since.
  static bool has_news(const Point& point) {
    return !std::ranges::equal(point.known->model->pieces, point.calls, {}, &PieceSummary::pending,
                               [](const auto& call) { return call.first->result.provisional; });
  }

  Effort effort_at(const Point& point) const {
    Effort effort = point.known ? point.known->effort : Effort{kDefaultTopN};
    effort.topn = options_.topn.value_or(effort.topn);
    effort.budget_seconds = std::max(effort.budget_seconds, budget_.value_or(0));
    effort.trials = std::max(effort.trials, options_.trials.value_or(0));
    if (budget_ == 0) return effort;
    effort.timeout_seconds = std::max(effort.timeout_seconds, settings_.timeout_seconds.value_or(0));
    SearchLimits& own = effort.approach_of(options_).limits;
    own = {std::max(own.budget_seconds, budget_.value_or(0)),
           std::max(own.trials, options_.trials.value_or(0))};
    return effort;
  }

  TuneResult total_at(const Point& point, const Effort& effort) const {
    TuneResult total{.sizes = point.sizes, .effort = effort, .default_ns = 0};
    total.model = {.nodes = model_.coverage().nodes, .left_out = model_.coverage().left_out};
    RankedResult& sum = total.top.emplace_back();
    for (const auto& [job, calls] : point.calls) {
      const TuneResult& result = job->result;
      const bool pending = result.provisional;
      // A time within a run is not that of the piece alone, but the gain is taken to be the same.
      const double scale = pending ? 1 : job->time_ns / result.top.front().time_ns;
      const double default_ns = !std::isnan(job->default_ns) ? job->default_ns
                                : pending                    ? job->time_ns
                                                             : scale * result.default_ns;
      total.model->pieces.push_back(
          {result.name, result.op_id, calls, default_ns, job->time_ns, result.seconds, pending});
      total.trials += result.trials;
      total.seconds += result.seconds;
      total.failed = {total.failed.compile + result.failed.compile, total.failed.crash + result.failed.crash,
                      total.failed.timeout + result.failed.timeout, total.failed.wrong + result.failed.wrong};
      total.default_ns += calls * default_ns;
      sum.time_ns += calls * job->time_ns;
      sum.low_ns += calls * (pending ? job->time_ns : scale * result.top.front().low_ns);
      sum.high_ns += calls * (pending ? job->time_ns : scale * result.top.front().high_ns);
    }
    return total;
  }

  const Stopwatch clock_;
  const Workload& model_;
  const Settings& settings_;
  Settings piece_settings_ = settings_;
  const TuneOptions& options_;
  ModelRecord record_;
  Builder whole_builder_{model_.whole(), settings_};
  std::optional<double> budget_;
  std::optional<double> handed_out_seconds_;
  std::deque<Job> jobs_;  // points hold their addresses
  std::vector<Point> points_;
  std::vector<TuneResult> results_;
  std::string failures_;
};

}  // namespace

std::vector<TuneResult> tune_model(const Workload& model, const Settings& settings,
                                   const TuneOptions& options) {
  return ModelTuning(model, settings, options).run();
}

}  // namespace autotune::driver
