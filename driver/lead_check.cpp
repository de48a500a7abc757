#include "driver/lead_check.h"

#include <algorithm>
#include <set>

#include "driver/build_settings.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

// Where its code and data happen to lie moves a kernel's time this much from one process to the next.
constexpr double kNoise = 0.05;

Lead measure_lead(const Op& op, const Settings& settings, BenchOptions options, const TuneResult& committed) {
  Lead lead{.committed = committed};
  const RankedResult& winner = committed.top.front();
  if (winner.time_ns > 0) lead.logged_gain = committed.default_ns / winner.time_ns;
  const bool has_lead = !committed.provisional && !winner.is_default && lead.logged_gain > 0;
  options.configs = {{.kind = ConfigChoice::Kind::Rank, .number = 1}};
  if (has_lead) options.configs.push_back({.kind = ConfigChoice::Kind::Default});
  options.with_floor = false;
  options.dims.clear();
  for (const auto& [symbol, size] : committed.sizes) options.dims[symbol] = {size};

  const BenchResult result = bench(op, settings, options);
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

// One for each target and thread count: older builds for the same no longer serve.
std::vector<Manifest> serving_builds(const Op& op, const Settings& settings) {
  const Target target = parse_target(settings.target);
  std::vector<Manifest> builds = Store(settings.store).runnable_builds(op.info().id, target.device, 1);
  std::set<std::pair<std::string, int>> seen;
  std::erase_if(builds, [&](const Manifest& one) {
    return (!settings.target.empty() && one.build.target != target.name) ||
           (settings.threads > 0 && !target.is_cuda() && one.build.threads != settings.threads) ||
           !seen.emplace(one.build.target, one.build.threads).second;
  });
  return builds;
}

}  // namespace

Lead::Verdict judge_lead(double logged_gain, double gain, double high_gain) {
  const bool still_ahead = gain > 1 + std::min(kNoise, (logged_gain - 1) / 4);
  const bool really_fell = high_gain * (1 + kNoise) < logged_gain;
  return !still_ahead && really_fell ? Lead::Verdict::Lost : Lead::Verdict::Kept;
}

void check_leads(const Op& op, const Settings& settings, BenchOptions options,
                 const std::function<void(const Lead&)>& on_lead) {
  const std::vector<Symbol>& symbols = op.signature().symbols;
  const std::vector<Manifest> builds = serving_builds(op, settings);
  if (builds.empty()) {
    fail(ErrorKind::WorkFailed, "{} has no committed ranking that runs here: run `autotune tune` first",
         op.info().identifier);
  }
  for (const Manifest& manifest : builds) {
    std::set<const Bucket*> asked;
    for (const SizeBucket& point :
         options.dims.empty() ? std::vector<SizeBucket>() : plan_buckets(op.signature(), options.dims)) {
      asked.insert(&find_bucket(manifest.buckets, in_symbol_order(op.signature(), point.sizes)));
    }
    const Settings as_tuned = settings_of_build(op, manifest.build, settings);
    for (const Bucket& bucket : manifest.buckets) {
      if (!asked.empty() && !asked.contains(&bucket)) continue;
      SymbolValues sizes;  // the op may have been committed with other names for its symbols
      for (std::size_t i = 0; i < symbols.size(); ++i) sizes[symbols[i].name] = bucket.tuned_at.at(i);
      std::optional<TuneResult> committed = find_committed(Builder(op, as_tuned), sizes);
      if (!committed) fail(ErrorKind::WorkFailed, "{} has no intact kernel", op.info().identifier);
      committed->name = op.info().identifier;
      committed->sizes = sizes;
      on_lead(measure_lead(op, as_tuned, options, *committed));
    }
  }
}

}  // namespace autotune::driver
