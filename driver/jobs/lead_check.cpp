#include "driver/jobs/lead_check.h"

#include <algorithm>
#include <set>

#include "driver/op/build_settings.h"
#include "runtime/base/error.h"
#include "runtime/store/siblings.h"

namespace autotune::driver {
namespace {

// Where its code and data happen to lie moves a kernel's time this much from one process to the next.
constexpr double kNoise = 0.05;

Lead measure_lead(const Workload& workload, const Settings& settings, BenchOptions options,
                  const TuneResult& committed) {
  Lead lead{.committed = committed};
  const RankedResult& winner = committed.top.front();
  if (winner.time_ns > 0) lead.logged_gain = committed.default_ns / winner.time_ns;
  const bool has_lead = !committed.provisional && !winner.is_default && lead.logged_gain > 0;
  options.configs = {{.kind = ConfigChoice::Kind::Rank, .number = 1}};
  if (has_lead) options.configs.push_back({.kind = ConfigChoice::Kind::Default});
  options.with_floor = false;
  options.dims = dims_at(committed.sizes);

  const BenchResult result = bench(workload, settings, options);
  lead.time_ns = result.configs.front().time.time_ns;
  if (!has_lead) return lead;
  const BenchedConfig& the_default = result.configs.back();
  lead.default_ns = the_default.time.time_ns;
  lead.gain = the_default.over_first;
  lead.low_gain = the_default.low_over_first;
  lead.high_gain = the_default.high_over_first;
  lead.verdict = judge_lead(lead.logged_gain, lead.gain, lead.high_gain);
  return lead;
}

// Those for each target and thread count, best first.
std::vector<std::vector<Manifest>> rival_builds(const Op& op, const Settings& settings) {
  const Target target = parse_target(settings.target);
  std::vector<std::vector<Manifest>> groups;
  for (Manifest& one : Store(settings.store).runnable_builds(op.info().id, target.device, 1)) {
    if (!settings.target.empty() && one.build.target != target.name) continue;
    if (settings.threads > 0 && target.is_host() && one.build.threads != settings.threads) continue;
    const auto group = std::ranges::find_if(groups, [&](const std::vector<Manifest>& others) {
      return others.front().build.target == one.build.target &&
             others.front().build.threads == one.build.threads;
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(std::move(one));
  }
  return groups;
}

// The buckets of `builds[index]` that serve at their own sizes, or else at those of `dims`.
std::set<const Bucket*> serving_buckets(const Op& op, const std::vector<Manifest>& builds, std::size_t index,
                                        const Dims& dims) {
  const std::vector<Bucket>& buckets = builds[index].buckets;
  std::set<const Bucket*> serving;
  const auto add = [&](const std::vector<std::int64_t>& sizes) {
    if (build_serving(builds, sizes) == index) serving.insert(&find_bucket(buckets, sizes));
  };
  if (dims.empty()) {
    for (const Bucket& bucket : buckets) add(bucket.tuned_at);
  } else {
    for (const SizeBucket& point : plan_buckets(op.signature(), dims))
      add(in_symbol_order(op.signature(), point.sizes));
  }
  return serving;
}

}  // namespace

Lead::Verdict judge_lead(double logged_gain, double gain, double high_gain) {
  const bool still_ahead = gain > 1 + std::min(kNoise, (logged_gain - 1) / 4);
  const bool really_fell = high_gain * (1 + kNoise) < logged_gain;
  return !still_ahead && really_fell ? Lead::Verdict::Lost : Lead::Verdict::Kept;
}

void check_leads(const Workload& workload, const Settings& settings, const BenchOptions& options,
                 const std::function<void(const Lead&)>& on_lead) {
  const Op& op = workload.whole();
  const std::vector<Symbol>& symbols = op.signature().symbols;
  const std::vector<std::vector<Manifest>> groups = rival_builds(op, settings);
  if (groups.empty()) {
    fail(ErrorKind::WorkFailed, "{} has no committed ranking that runs here: run `autotune tune` first",
         op.info().identifier);
  }
  for (const std::vector<Manifest>& builds : groups) {
    for (std::size_t index = 0; index < builds.size(); ++index) {
      const Settings as_tuned = settings_of_build(op, builds[index], settings);
      for (const Bucket* bucket : serving_buckets(op, builds, index, options.dims)) {
        SymbolValues sizes;  // the op may have been committed with other names for its symbols
        for (std::size_t i = 0; i < symbols.size(); ++i) sizes[symbols[i].name] = bucket->tuned_at.at(i);
        std::optional<TuneResult> committed = find_committed(Builder(op, as_tuned), sizes);
        if (!committed) fail(ErrorKind::WorkFailed, "{} has no intact kernel", op.info().identifier);
        committed->name = op.info().identifier;
        committed->sizes = sizes;
        on_lead(measure_lead(workload, as_tuned, options, *committed));
      }
    }
  }
}

}  // namespace autotune::driver
