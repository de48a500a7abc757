#include "driver/model/model_record.h"

#include <algorithm>

#include "driver/model/make_plan.h"
#include "driver/model/trial_run.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/usage.h"

namespace autotune::driver {

ModelRecord::ModelRecord(const ModelOp& model, const Settings& settings)
    : model_(model), builder_(model, settings), store_(settings.store) {
  Hasher hasher;
  hasher.add(builder_.build_id());
  for (const auto& piece : model.pieces()) {
    piece_ids_.push_back(piece->info().id);
    hasher.add(piece_builds_.emplace_back(Builder(*piece, settings).build_id()));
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
  const std::vector<std::int64_t> tuned_at = in_symbol_order(info.signature, result.sizes);
  result.key = Hasher().add(build_id_).add(sizes_text(result.sizes)).hex();

  const RankedResult& total = result.top.front();
  Commit commit{.op = {info.id, info.name, info.signature, model_.stored_source()},
                .build = {build_id_, target().device, target().name, target().architecture, target().features,
                          target().model, builder_.settings().threads, piece_ids_},
                .bucket = {.tuned_at = tuned_at,
                           .ranking = {{"", "{}", total.time_ns, total.low_ns, total.high_ns}},
                           .details = write_details(result)},
                .libraries = {plan_text},
                .alias = info.identifier,
                .naming = model_.naming()};
  // The plan serves every size alike: it is the pieces that have a kernel for each.
  for (const Symbol& symbol : info.signature.symbols) {
    commit.bucket.low.push_back(symbol.min);
    commit.bucket.high.push_back(symbol.max);
  }
  for (const auto& value : info.values)
    commit.values.emplace_back(reinterpret_cast<const char*>(value->bytes.data()), value->bytes.size());
  const Manifest manifest = store_.commit(std::move(commit));
  result = read_result(store_, manifest, *std::ranges::find(manifest.buckets, tuned_at, &Bucket::tuned_at));
  result.cached = false;
  return result;
}

void ModelRecord::require_to_run(std::span<const SymbolValues> points) const {
  if (!model_.coverage().left_out.empty()) return;  // its plan only tells the runtime why not
  try {
    require_runnable(target());
  } catch (const Error&) {
    return;
  }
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
