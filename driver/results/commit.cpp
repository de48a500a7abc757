#include "driver/results/commit.h"

#include <algorithm>

#include "driver/op/build_settings.h"
#include "driver/results/choose_kernel.h"
#include "driver/results/sources.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/usage.h"

namespace autotune::driver {

std::string bucket_key(const Builder& builder, const SizeBucket& bucket) {
  Hasher hasher;
  hasher.add(builder.build_id());
  for (const std::int64_t size : in_symbol_order(builder.op().signature(), bucket.sizes))
    hasher.add(std::to_string(size));
  return hasher.hex();
}

tuner::Subject search_subject(const Builder& builder, const SizeBucket& bucket) {
  const Op::Info& info = builder.op().info();
  tuner::Subject subject{info.identifier,
                         bucket_key(builder, bucket),
                         info.id,
                         info.family,
                         fmt::format("{} on {}", builder.target().name, builder.target().model),
                         builder.settings().threads};
  for (const TensorSpec& input : info.signature.inputs) {
    for (const Size& size : input.shape)
      subject.sizes.push_back(static_cast<double>(size.evaluate(bucket.sizes)));
  }
  return subject;
}

std::optional<TuneResult> committed_at(const Store& store, const Op& op, const std::string& build_id,
                                       const SymbolValues& sizes) {
  const std::optional<Manifest> manifest = store.build(op.info().id, build_id);
  if (!manifest) return std::nullopt;
  const auto found =
      std::ranges::find(manifest->buckets, in_symbol_order(op.signature(), sizes), &Bucket::tuned_at);
  if (found == manifest->buckets.end()) return std::nullopt;
  usage::note(store, *manifest);
  TuneResult result = read_result(store, *manifest, *found);
  result.sizes = sizes;  // the op may have been committed with other names for its symbols
  if (!store.is_intact(*manifest, *found)) result.top.clear();
  return result;
}

void adopt_committed(const Store& store, const Op& op, const Naming& naming) {
  try {
    store.add_name({op.info().id, op.info().name, op.signature()}, op.info().identifier, naming);
    if (op.info().is_users_kernel()) restore_source(store, op.info().id, op.stored_source());
  } catch (const Error&) {
    return;
  }
}

TuneResult commit_bucket(const Builder& builder, const SizeBucket& bucket,
                         std::span<const RankedResult> ranking, const std::string& details,
                         bool provisional) {
  std::vector<std::string> paths, libraries;
  Commit commit{.bucket = {.low = bucket.low,
                           .high = bucket.high,
                           .provisional = provisional,
                           .details = with_compile_options(details, builder.settings().compile_options)}};
  for (const RankedResult& ranked : ranking) {
    libraries.push_back(read_library(paths.emplace_back(ranked.library)));
    commit.bucket.ranking.push_back(
        {"", config_text_for_manifest(ranked.config), ranked.time_ns, ranked.low_ns, ranked.high_ns});
  }
  commit.libraries.assign(libraries.begin(), libraries.end());
  commit.build = builder.describe_build(paths);
  return finish_commit(std::move(commit), builder, builder.op().stored_source(), bucket.sizes);
}

TuneResult finish_commit(Commit commit, const Builder& builder, std::string source,
                         const SymbolValues& sizes) {
  const Op::Info& info = builder.op().info();
  const std::vector<std::int64_t> tuned_at = commit.bucket.tuned_at = in_symbol_order(info.signature, sizes);
  commit.op = {info.id, info.name, info.signature, std::move(source)};
  commit.alias = info.identifier;
  commit.naming = builder.op().naming();
  for (const auto& value : info.values) commit.values.push_back(value->as_text());
  const Store store(builder.settings().store);
  const Manifest manifest = store.commit(std::move(commit));
  TuneResult result =
      read_result(store, manifest, *std::ranges::find(manifest.buckets, tuned_at, &Bucket::tuned_at));
  result.sizes = sizes;
  result.cached = false;
  return result;
}

}  // namespace autotune::driver
