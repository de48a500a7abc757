#include "tuner/search/bench.h"

#include <algorithm>

#include "runtime/base/error.h"
#include "runtime/profile/profile.h"
#include "tuner/search/cost.h"
#include "tuner/space/machine_failure.h"
#include "tuner/space/statistics.h"

namespace autotune::tuner {
namespace {

constexpr double kShortestSampleNs = 100e3;  // a thousand times what reading the clock costs
constexpr double kLongCallNs = 3e6;  // past this, what the last candidate left in the caches matters little
constexpr double kVeryLongCallNs = 50e6;
constexpr double kLongestBlindSampleNs = 5e6;
constexpr int kMostCallsPerSample = 20'000;

TimingRequest plan_visit(double call_ns, Care care) {
  const double shortest_ns = care == Care::Final ? 2 * kShortestSampleNs : kShortestSampleNs;
  const double visit_ns = care == Care::Final ? 2e6 : 1e6;
  const int calls = std::clamp<double>(std::ceil(shortest_ns / call_ns), 1, kMostCallsPerSample);
  const bool warms_up = call_ns < (care == Care::Hurried ? kLongCallNs : kVeryLongCallNs);
  return {warms_up ? calls : 0, calls, 2 * calls * call_ns < visit_ns ? 3 : 1};
}

int waves(int count, int width) { return (count + width - 1) / width; }

}  // namespace

Bench::Bench(Problem& problem, Ledger& ledger, std::function<bool()> cancelled)
    : problem_(problem), ledger_(ledger), cancelled_(std::move(cancelled)) {}

void Bench::throw_if_cancelled() const {
  if (cancelled_ && cancelled_())
    fail(ErrorKind::Interrupted, "interrupted; the next run resumes from the trials so far");
}

int Bench::compile_width() const { return std::max(1, problem_.compile_width()); }

double Bench::compile_seconds(int count) const {
  return wave_seconds_.empty() ? 0 : waves(count, compile_width()) * median(wave_seconds_);
}

double Bench::visit_seconds(double call_ns, Care care) {
  const TimingRequest plan = plan_visit(call_ns, care);
  return (plan.warmup_calls + plan.calls_per_sample * plan.samples) * call_ns * 1e-9;
}

std::vector<Bench::Variant> Bench::compile(std::span<const Config> configs, BuildMode mode) {
  if (configs.empty()) return {};
  throw_if_cancelled();
  const profile::Span span("tuner", "compile");
  const double start = ledger_.seconds();
  std::vector<Build> builds = problem_.compile(configs, mode);
  const double took = ledger_.seconds() - start;
  if (builds.size() != configs.size())
    internal_error("{} builds came back for {} configs", builds.size(), configs.size());
  if (mode == BuildMode::Shared) ledger_.spent().compile += took;
  if (mode == BuildMode::Shared || problem_.freezes())
    wave_seconds_.push_back(took / waves(configs.size(), compile_width()));

  std::vector<Variant> variants;
  variants.reserve(builds.size());
  for (Build& build : builds) variants.push_back({std::move(build), took / configs.size()});
  return variants;
}

void Bench::compile_variants(std::span<const Point> points) {
  std::vector<Point> keys;
  std::vector<Config> configs;
  for (const Point& point : points) {
    Point key = problem_.space().variant_of(point);
    if (builds_.contains(key) || std::ranges::count(keys, key) > 0) continue;
    keys.push_back(std::move(key));
    configs.push_back(problem_.space().config(point));
  }
  std::vector<Variant> variants = compile(configs, BuildMode::Shared);
  for (std::size_t i = 0; i < keys.size(); ++i) {
    (variants[i].build.verdict.ok() ? built_ : broken_).insert(keys[i]);
    builds_.emplace(keys[i], std::move(variants[i]));
  }
}

bool Bench::admit(Entry& entry) {
  if (entry.build >= 0 || !entry.trial.verdict.ok()) return entry.trial.verdict.ok();
  compile_variants({&entry.point, 1});
  return verify(entry, builds_.at(problem_.space().variant_of(entry.point)));
}

void Bench::admit_frozen(std::span<Entry* const> entries) {
  std::vector<Config> configs;
  for (const Entry* entry : entries) configs.push_back(entry->trial.config);
  std::vector<Variant> variants = compile(configs, BuildMode::Frozen);
  for (std::size_t i = 0; i < entries.size(); ++i) verify(*entries[i], variants[i]);
}

bool Bench::verify(Entry& entry, Variant& variant) {
  Trial& trial = entry.trial;
  trial.compile_seconds += std::exchange(variant.unpaid_seconds, 0);
  for (const auto& [name, amount] : variant.build.resources) trial.resources[name] = amount;
  Verdict verdict = variant.build.verdict;
  if (verdict.ok()) {
    throw_if_cancelled();
    const profile::Span span("tuner", "verify");
    const double start = ledger_.seconds();
    verdict = problem_.verify({variant.build.id, trial.config});
    const double took = ledger_.seconds() - start;
    trial.verify_seconds += took;
    if (trial.phase == Phase::Search) ledger_.spent().verify += took;
  }
  if (!verdict.ok()) {
    note_failure(entry, std::move(verdict));
    return false;
  }
  entry.build = variant.build.id;
  return true;
}

void Bench::note_failure(Entry& entry, Verdict verdict) {
  throw_if_cancelled();  // Ctrl-C may be what killed the worker, and that is not the config's fault
  profile::note_failure("candidate", status_name(verdict.status));
  entry.trial.verdict = std::move(verdict);
  entry.trial.time_ns = NAN;
  entry.is_saved = false;
}

double Bench::sample(Entry& entry, const TimingRequest& plan) {
  throw_if_cancelled();
  const profile::Span span("tuner", "time");
  const double start = ledger_.seconds();
  Timing timing = problem_.time(entry.candidate(), plan);
  // A config that has run in time before was more likely stalled by the machine than hung.
  if (timing.verdict.status == Status::Timeout && !entry.trial.samples_ns.empty())
    timing = problem_.time(entry.candidate(), plan);
  // A passing disturbance is worth another attempt, and a lasting one is not.
  for (int attempt = 1; timing.lost_cores && entry.starved_lead <= 0 && attempt < kAttemptsOnFailingMachine;
       ++attempt)
    timing = problem_.time(entry.candidate(), plan);
  const double took = ledger_.seconds() - start;
  entry.trial.timing_seconds += took;
  if (entry.trial.phase == Phase::Search) ledger_.spent().timing += took;

  std::erase_if(timing.samples_ns, [](double ns) { return !std::isfinite(ns) || ns <= 0; });
  if (timing.verdict.ok() && timing.samples_ns.empty())
    timing.verdict = {Status::Crash, "its timing gave no positive, finite number"};
  if (!timing.verdict.ok()) {
    note_failure(entry, std::move(timing.verdict));
    return NAN;
  }
  entry.starved_lead += timing.lost_cores ? 1 : -1;
  entry.trial.verdict.message = entry.starved_lead > 0 ? kStarvedMessage : "";
  entry.trial.samples_ns.insert(entry.trial.samples_ns.end(), timing.samples_ns.begin(),
                                timing.samples_ns.end());
  entry.is_saved = false;
  if (timing.cost) timing.measures[kCostName] = *timing.cost;
  for (const auto& [name, value] : timing.measures) entry.trial.resources[name] = value;
  entry.call_ns = median(std::move(timing.samples_ns));
  return timing.cost ? score_of_cost(*timing.cost) : entry.call_ns;
}

double Bench::visit(Entry& entry, Care care, double guess_ns) {
  if (!entry.trial.verdict.ok()) return NAN;
  if (!std::isnan(entry.call_ns)) return sample(entry, plan_visit(entry.call_ns, care));
  if (guess_ns >= kShortestSampleNs) return sample(entry, plan_visit(guess_ns, care));

  // A short call is repeated thousands of times, so first see with one call that it is short.
  const double probed = sample(entry, {}), probe_ns = entry.call_ns;
  if (std::isnan(probed) || probe_ns >= kVeryLongCallNs) return probed;
  entry.trial.samples_ns.pop_back();  // it sized the plan, and is too cold to be a measurement
  const double least_ns = probe_ns * kShortestSampleNs / kLongestBlindSampleNs;
  return sample(entry, plan_visit(std::isnan(guess_ns) ? probe_ns : std::max(guess_ns, least_ns), care));
}

}  // namespace autotune::tuner
