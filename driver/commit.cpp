#include "driver/commit.h"

#include <algorithm>

#include "driver/build_settings.h"
#include "driver/bundle/sources.h"
#include "driver/choose_kernel.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"

namespace autotune::driver {

std::string bucket_key(const Builder& builder, const SizeBucket& bucket) {
  Hasher hasher;
  hasher.add(builder.build_id());
  for (const std::int64_t size : in_symbol_order(builder.op().signature(), bucket.sizes))
    hasher.add(std::to_string(size));
  return hasher.hex();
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
  const Op::Info& info = builder.op().info();
  const Target& target = builder.target();
  const std::vector<std::int64_t> tuned_at = in_symbol_order(info.signature, bucket.sizes);
  std::vector<std::string> paths;
  std::ranges::transform(ranking, std::back_inserter(paths), &RankedResult::library);
  Commit commit{.op = {info.id, info.name, info.signature, builder.op().stored_source()},
                .build = {builder.build_id(), target.device, target.name, target.architecture,
                          builder.features_needed(paths), target.model, builder.settings().threads},
                .bucket = {.low = bucket.low,
                           .high = bucket.high,
                           .tuned_at = tuned_at,
                           .provisional = provisional,
                           .details = with_compile_options(details, builder.settings().compile_options)},
                .alias = info.identifier,
                .naming = builder.op().naming()};
  std::vector<std::string> libraries;
  for (const RankedResult& ranked : ranking) {
    libraries.push_back(read_library(ranked.library));
    commit.bucket.ranking.push_back(
        {"", config_text_for_manifest(ranked.config), ranked.time_ns, ranked.low_ns, ranked.high_ns});
  }
  commit.libraries.assign(libraries.begin(), libraries.end());
  for (const auto& value : info.values) {
    commit.values.emplace_back(reinterpret_cast<const char*>(value->bytes.data()), value->bytes.size());
  }
  const Store store(builder.settings().store);
  const Manifest manifest = store.commit(std::move(commit));
  TuneResult result =
      read_result(store, manifest, *std::ranges::find(manifest.buckets, tuned_at, &Bucket::tuned_at));
  result.sizes = bucket.sizes;
  result.cached = false;
  return result;
}

}  // namespace autotune::driver
