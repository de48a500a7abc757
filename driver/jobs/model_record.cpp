#include "driver/jobs/model_record.h"

#include <algorithm>

#include "driver/jobs/trial_run.h"
#include "driver/results/commit.h"
#include "driver/workload/make_plan.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/usage.h"

namespace autotune::driver {

ModelRecord::ModelRecord(const Workload& model, const Settings& settings)
    : model_(model), builder_(model.whole(), settings), store_(settings.store) {
  Hasher hasher;
  hasher.add(builder_.build_id());
  for (const auto& piece : model.pieces()) {
    piece_ids_.push_back(piece->info().id);
    hasher.add(piece_builds_.emplace_back(Builder(piece->whole(), settings).build_id()));
  }
  build_id_ = hasher.hex();

  found_ = store_.build(model.info().id, build_id_);
  if (!found_ && store_.is_bundle()) {
    auto builds = store_.runnable_builds(model.info().id, target().device, builder_.settings().threads);
    if (!builds.empty()) found_ = std::move(builds.front());
  }
  // Its buckets all have the same plan.
  if (found_ && !store_.is_intact(*found_, found_->buckets.front())) found_.reset();
  if (found_) usage::note(store_, *found_);
}

std::optional<TuneResult> ModelRecord::find(const SymbolValues& sizes) const {
  if (!found_ && store_.is_bundle()) {
    fail(ErrorKind::WorkFailed, "the bundle {} has no plan of {} that runs here", store_.root(),
         model_.info().identifier);
  }
  if (!found_) return std::nullopt;
  const std::vector<std::int64_t> ordered = in_symbol_order(model_.signature(), sizes);
  const Bucket& bucket = find_bucket(found_->buckets, ordered);
  if (bucket.tuned_at != ordered && !store_.is_bundle()) return std::nullopt;
  TuneResult result = read_result(store_, *found_, bucket);
  if (!result.model) fail(ErrorKind::WorkFailed, "the manifest of {} lists no pieces", result.name);
  result.name = model_.info().identifier;
  if (bucket.tuned_at == ordered) result.sizes = sizes;  // by the names that the caller knows
  return result;
}

TuneResult ModelRecord::commit(TuneResult result) const {
  const Op::Info& info = model_.info();
  Plan plan = make_plan(model_);
  plan.builds = piece_builds_;
  const std::string plan_text = write_plan(plan);
  result.key = Hasher().add(build_id_).add(sizes_text(result.sizes)).hex();

  const RankedResult& total = result.top.front();
  Commit commit{.build = builder_.describe_build({}),
                .bucket = {.ranking = {{"", "{}", total.time_ns, total.low_ns, total.high_ns}},
                           .details = write_details(result)},
                .libraries = {plan_text}};
  commit.build.id = build_id_;
  commit.build.pieces = piece_ids_;
  // The plan serves every size alike: it is the pieces that have a kernel for each.
  for (const Symbol& symbol : info.signature.symbols) {
    commit.bucket.low.push_back(symbol.min);
    commit.bucket.high.push_back(symbol.max);
  }
  return finish_commit(std::move(commit), builder_, model_.stored_source(), result.sizes);
}

void ModelRecord::require_to_run(std::span<const SymbolValues> points) const {
  if (!model_.can_run() || !runs_here(target())) return;
  const Settings& settings = builder_.settings();
  try {
    open_and_run(
        model_,
        {.device = target().device, .threads = settings.threads, .build_id = build_id_, .is_trial = true},
        points, settings);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::WorkFailed) withdraw();
    throw;
  }
}

void ModelRecord::withdraw() const {
  if (const std::optional<Manifest> manifest = store_.build(model_.info().id, build_id_)) {
    const RankedKernel& plan = manifest->buckets.front().ranking.front();
    store_.withdraw(model_.info().id, build_id_, plan.checksum, plan.config);
  }
}

}  // namespace autotune::driver
