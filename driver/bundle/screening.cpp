#include "driver/bundle/screening.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "driver/measure/verifier.h"
#include "driver/op/build_settings.h"
#include "driver/workload/read_op.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"
#include "tuner/log/log.h"

namespace autotune::driver {
namespace {

// A config that was tried again counts as it last did.
tuner::Verdict logged_verdict(std::span<const tuner::Trial> trials, const tuner::Config& config) {
  tuner::Verdict verdict;
  for (const tuner::Trial& trial : trials) {
    if (trial.config == config) verdict = trial.verdict;
  }
  return proves_a_fault(verdict) ? verdict : tuner::Verdict{};
}

// It was committed untimed by a machine that could not run it, or by a release that did not.
tuner::Verdict verdict_of_running(const Store& store, const Manifest& manifest, const TuneResult& result,
                                  const RankedResult& ranked, const Settings& settings) {
  try {
    const std::unique_ptr<Workload> op = restore_op(store, manifest.op);
    Builder builder(op->whole(), settings_of_build(op->whole(), manifest, settings));
    if (builder.target().is_host() && !gives_results_here(builder.target())) {
      settings.note(fmt::format("this machine cannot run {} code, so that build of {} has never run",
                                manifest.build.target, op->info().identifier));
    }
    return verify_default(builder, result.sizes, {ranked.library, ranked.config});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Unavailable) return {};  // this machine lacks the means to tell
    if (error.kind() != ErrorKind::WorkFailed && error.kind() != ErrorKind::BadInput) throw;
    return {tuner::Status::Wrong, error.what()};
  }
}

std::vector<tuner::Trial> logged_trials(const Store& store, const std::string& key) {
  try {
    return tuner::Log(store.database_path(), tuner::Log::Access::Read).trials(key);
  } catch (const Error&) {
    return {};  // a damaged log must not hold sound kernels back
  }
}

}  // namespace

std::optional<Manifest> screen(Manifest manifest, const Settings& settings,
                               std::vector<std::string>& problems) {
  const Store store(settings.store);
  if (store.is_bundle() || manifest.build.is_plan()) return manifest;
  for (Bucket& bucket : manifest.buckets) {
    // A final ranking holds only what passed its search's last checks.
    if (!bucket.provisional) continue;
    const TuneResult result = read_result(store, manifest, bucket);
    const std::vector<tuner::Trial> trials = logged_trials(store, result.key);
    const bool may_be_unverified =
        !nlohmann::json::parse(bucket.details).value("verified", false) && store.is_intact(manifest, bucket);
    std::vector<RankedKernel> kept;
    for (std::size_t i = 0; i < result.top.size(); ++i) {
      const RankedResult& ranked = result.top[i];
      tuner::Verdict verdict = logged_verdict(trials, ranked.config);
      if (verdict.ok() && ranked.time_ns == 0 && may_be_unverified)
        verdict = verdict_of_running(store, manifest, result, ranked, settings);
      if (verdict.ok()) {
        kept.push_back(bucket.ranking[i]);
      } else {
        problems.push_back(fmt::format("{} ({}) for {} fails verification: {}", quote_name(manifest.op.name),
                                       tuner::to_text(ranked.config), manifest.build.target,
                                       verdict.message));
      }
    }
    bucket.ranking = std::move(kept);
  }
  std::erase_if(manifest.buckets, [](const Bucket& bucket) { return bucket.ranking.empty(); });
  return manifest.buckets.empty() ? std::nullopt : std::optional(std::move(manifest));
}

}  // namespace autotune::driver
