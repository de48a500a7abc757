#include "driver/bundle/retarget.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "driver/jobs/op_problem.h"
#include "driver/measure/locks.h"
#include "driver/op/build_settings.h"
#include "driver/results/choose_kernel.h"
#include "driver/workload/read_op.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"

namespace autotune::driver {
namespace {

// A problem with only a few of its configs.
class Shortlist : public tuner::Problem {
 public:
  Shortlist(tuner::Problem& whole, std::vector<tuner::Point> points)
      : whole_(whole), space_(tuner::Space::of_points(whole.space().knobs(), std::move(points))) {}

  const tuner::Space& space() const override { return space_; }
  int compile_width() const override { return whole_.compile_width(); }
  std::vector<tuner::Build> compile(std::span<const tuner::Config> configs, tuner::BuildMode mode) override {
    return whole_.compile(configs, mode);
  }
  tuner::Verdict verify(const tuner::Candidate& candidate) override { return whole_.verify(candidate); }
  tuner::Timing time(const tuner::Candidate& candidate, const tuner::TimingRequest& plan) override {
    return whole_.time(candidate, plan);
  }

 private:
  tuner::Problem& whole_;
  tuner::Space space_;
};

// Its search tried it, and has no time for it.
bool has_failed_default(const TuneResult& tuned) { return tuned.trials > 0 && std::isnan(tuned.default_ns); }

std::vector<tuner::Point> default_and_ranking(const tuner::Space& space, const TuneResult& tuned) {
  std::vector<tuner::Point> points;
  const auto add = [&](const tuner::Point& point) {
    if (space.allows(point) && std::ranges::count(points, point) == 0) points.push_back(point);
  };
  if (!has_failed_default(tuned)) add(space.default_point());
  for (const RankedResult& ranked : tuned.top) {
    if (!ranked.is_default) add(space.nearest_point(ranked.config));
  }
  return points;
}

class Retargeting {
 public:
  Retargeting(Builder& builder, BuildFiles& files)
      : builder_(builder), files_(files), can_run_(runs_here(builder.target())) {
    if (can_run_) return;
    builder.settings().note(
        fmt::format("this machine cannot run {} code, so {} gets one config, untimed and {}",
                    builder.target().name, builder.op().info().identifier,
                    is_emulated(builder.target()) ? "verified in an emulator" : "never run"));
  }

  void rebuild(Bucket& bucket, const TuneResult& tuned, bool same_device) {
    const tuner::Space space = builder_.space(tuned.sizes);
    TuneResult summary{.reference = tuned.reference, .default_config = space.config(space.default_point())};
    const std::vector<tuner::Point> points = default_and_ranking(space, tuned);
    bucket.ranking.clear();
    if (can_run_ && same_device && points.size() > 1) {
      rank(bucket, tuned, points, summary);
    } else {
      compile_alone(bucket, tuned.sizes, space,
                    points.empty() ? std::vector<tuner::Point>{space.default_point()} : points);
    }
    bucket.provisional = true;
    bucket.details = with_compile_options(write_details(summary), builder_.settings().compile_options);
  }

  StoredBuild build() const { return builder_.describe_build(kept_); }

 private:
  void rank(Bucket& bucket, const TuneResult& tuned, const std::vector<tuner::Point>& points,
            TuneResult& summary) {
    const WaitingLock quiet_machine = lock_machine(builder_.settings());
    OpProblem problem(builder_, tuned.sizes);
    Shortlist shortlist(problem, points);
    tuner::SearchOptions options{.budget_seconds = std::nullopt,
                                 .trials = static_cast<int>(points.size()),
                                 .topn = static_cast<int>(tuned.top.size()),
                                 .strategy = "exhaustive"};
    options.cancelled = builder_.settings().cancelled;
    const tuner::SearchResult found = tuner::search(shortlist, options);
    for (const tuner::Ranked& ranked : found.top) {
      bucket.ranking.push_back({keep(problem.library(ranked.candidate.build)),
                                config_text_for_manifest(ranked.candidate.config), ranked.time_ns,
                                ranked.low_ns, ranked.high_ns});
    }
    summary.trials = found.trials;
    summary.seconds = found.seconds;
    summary.failed = found.failed;
    summary.default_ns = found.default_ns;
  }

  // The first of the points that does not fail.
  void compile_alone(Bucket& bucket, const SymbolValues& sizes, const tuner::Space& space,
                     const std::vector<tuner::Point>& points) {
    tuner::Verdict first_failure;
    for (const tuner::Point& point : points) {
      const tuner::Config config = space.config(point);
      const Library library = builder_.build({&config, 1}, builder_.shipped_mode()).front();
      const tuner::Verdict verdict =
          library.verdict.ok() ? verify_default(builder_, sizes, {library.path, config}) : library.verdict;
      if (verdict.ok())
        return bucket.ranking.push_back({keep(library.path), config_text_for_manifest(config)});
      if (first_failure.ok()) first_failure = verdict;
    }
    fail(ErrorKind::WorkFailed, "{}: {}", tuner::status_name(first_failure.status), first_failure.message);
  }

  std::string keep(const std::string& library) {
    kept_.push_back(library);
    std::string bytes = read_library(library);
    std::string checksum = hash_text(bytes);
    files_.contents[checksum] = std::move(bytes);
    return checksum;
  }

  Builder& builder_;
  BuildFiles& files_;
  bool can_run_;
  std::vector<std::string> kept_;  // the libraries' paths
};

}  // namespace

BuildFiles retarget(BuildFiles tuned, Settings settings) {
  Manifest& manifest = tuned.manifest;
  const Target target = parse_target(settings.target);
  const bool same_device = target.device == manifest.build.device;
  if (manifest.build.is_plan()) {
    // A model's plan holds no code.
    if (!same_device) fail(ErrorKind::WorkFailed, "the model was cut for {}", manifest.build.device);
    const StoredBuild& old = manifest.build;
    manifest.build = {Hasher().add(old.id).add(target.name).hex(),
                      target.device,
                      target.name,
                      target.architecture,
                      target.features,
                      target.model,
                      old.threads,
                      old.pieces};
    return tuned;
  }

  const Store store(settings.store);
  const std::unique_ptr<Workload> op = restore_op(store, manifest.op);
  settings.threads = same_device ? manifest.build.threads : 0;
  if (same_device) settings.compile_options = compile_options_of(manifest);
  if (target.is_host()) std::erase_if(settings.compile_options, may_add_cpu_features);
  Builder builder(op->whole(), std::move(settings));
  Retargeting retargeting(builder, tuned);
  for (Bucket& bucket : manifest.buckets)
    retargeting.rebuild(bucket, read_result(store, manifest, bucket), same_device);
  manifest.build = retargeting.build();
  std::vector<std::string> beyond;
  std::ranges::set_difference(manifest.build.features, target.features, std::back_inserter(beyond));
  if (!beyond.empty()) {
    builder.settings().note(fmt::format("{} asks for more than {} has, and serves only where there is {}",
                                        op->info().identifier, target.name, fmt::join(beyond, ", ")));
  }
  return tuned;
}

}  // namespace autotune::driver
