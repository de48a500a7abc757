#include <algorithm>
#include <numeric>

#include "driver/core/stopwatch.h"
#include "driver/jobs/bench.h"
#include "driver/pending/demands.h"
#include "driver/pending/pending.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/profile/profile.h"
#include "tuner/space/share_budget.h"

namespace autotune::driver {
namespace {

constexpr std::size_t kAlwaysMeasured = 3;
constexpr double kMeasuringOverBudget = 0.1;

SymbolValues sizes_of(const PendingOp& pending) {
  return pending.bucket ? pending.bucket->sizes : pending.op->choose_sizes({});
}

// Good to a small factor on one core of a server, which is enough to find the ops that are worth measuring.
double guess_call_ns(const PendingOp& pending) {
  constexpr double kCallNs = 50, kBytesPerNs = 30, kFlopsPerNs = 60;
  const Work work = pending.op->whole().work(sizes_of(pending));
  return kCallNs + std::max(std::accumulate(work.bytes.begin(), work.bytes.end(), 0.0) / kBytesPerNs,
                            work.product_flops / kFlopsPerNs);
}

double time_in_service(const PendingOp& pending) {
  return pending.call_ns * static_cast<double>(std::max<std::int64_t>(pending.served.calls, 1));
}

void measure(PendingOp& pending, bool with_floor) {
  const profile::Span span("tuner", "measure a pending op");
  BenchOptions options{.prerun_calls = 2, .iterations = 5, .with_floor = with_floor};
  options.dims = dims_at(sizes_of(pending));
  Settings settings = pending.settings;
  settings.output_path.clear();
  try {
    const BenchedConfig served = bench(*pending.op, settings, options).configs.front();
    if (pending.served.timed_calls == 0) pending.call_ns = served.time.time_ns;
    pending.over_floor =
        served.over_peak > 0 ? std::min(served.over_floor, served.over_peak) : served.over_floor;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Interrupted) throw;  // anything else is for its search to report
  }
}

// Of buckets, or of a model's points.
double size_count(const PendingOp& pending) {
  return pending.bucket ? 1 : static_cast<double>(pending.op->plan_sizes({}).size());
}

}  // namespace

void plan_pending(std::vector<PendingOp>& ops, const TuneOptions& options) {
  check_tune_options(options);
  double usual_seconds = 0;
  for (PendingOp& pending : ops) {
    pending.call_ns = pending.served.timed_calls > 0 ? static_cast<double>(pending.served.timed_ns) /
                                                           static_cast<double>(pending.served.timed_calls)
                                                     : guess_call_ns(pending);
    usual_seconds += kDefaultBudgetSeconds * size_count(pending);
  }
  const double seconds = options.budget_seconds.value_or(usual_seconds);
  const bool has_budget = options.budget_seconds || !options.trials;

  std::ranges::stable_sort(ops, std::greater(), time_in_service);
  const Stopwatch measuring;
  for (std::size_t i = 0; i < ops.size() && ops.size() > 1; ++i) {
    if (i >= kAlwaysMeasured && (!has_budget || measuring.seconds() > kMeasuringOverBudget * seconds)) break;
    if (has_budget || ops[i].served.timed_calls == 0) measure(ops[i], has_budget);
  }
  std::ranges::stable_sort(ops, std::greater(), time_in_service);

  double total_ns = 0;
  for (const PendingOp& pending : ops) total_ns += time_in_service(pending);
  // A result is final however short its search was, so the coldest wait for a run that has time for them.
  if (const std::size_t afforded = tuner::claims_afforded(seconds, ops.size()); afforded < ops.size()) {
    ops.front().settings.note(fmt::format(
        "the budget is for the {} hottest of {} pending ops; the others stay pending", afforded, ops.size()));
    ops.resize(afforded);
  }
  std::vector<tuner::BudgetClaim> claims;
  claims.reserve(ops.size());
  for (const PendingOp& pending : ops) claims.push_back({time_in_service(pending), pending.over_floor});
  const std::vector<double> shares = tuner::share_budget(seconds, claims, tuner::kLeastSearchSeconds);
  for (std::size_t i = 0; i < ops.size(); ++i) {
    ops[i].share_of_time = total_ns > 0 ? claims[i].time / total_ns : 0;
    if (has_budget) ops[i].budget_seconds = shares[i];
  }
}

std::vector<TuneResult> tune_pending(const PendingOp& pending, TuneOptions options) {
  const bool is_model = pending.op->is_cut();  // which shares a budget among its sizes itself
  if (!is_model) options.bucket = pending.bucket;
  options.dims = pending.bucket ? dims_at(pending.bucket->sizes) : Dims();
  if (pending.budget_seconds)
    options.budget_seconds = *pending.budget_seconds / (is_model ? 1 : size_count(pending));
  const Store store(pending.settings.store);
  try {
    std::vector<TuneResult> results = tune(*pending.op, pending.settings, options);
    forget_demands(store, pending.keys);
    return results;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::WorkFailed || error.kind() == ErrorKind::BadInput) {
      forget_demands(store, pending.keys);
    }
    throw;
  }
}

}  // namespace autotune::driver
