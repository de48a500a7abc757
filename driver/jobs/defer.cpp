#include "driver/jobs/defer.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <nlohmann/json.hpp>

#include "driver/jobs/op_problem.h"
#include "driver/results/choose_kernel.h"
#include "driver/results/commit.h"
#include "runtime/base/error.h"
#include "runtime/store/usage.h"
#include "runtime/system/files.h"
#include "tuner/log/log.h"
#include "tuner/log/relatives.h"

namespace autotune::driver {
namespace {

std::optional<TuneResult> intact_result(const Builder& builder, const SymbolValues& sizes) {
  const Store store(builder.settings().store);
  if (store.is_bundle()) return find_committed(builder, sizes);
  std::optional<TuneResult> known = committed_at(store, builder.op(), builder.build_id(), sizes);
  return known && !known->top.empty() ? known : std::nullopt;
}

// A verified kernel with what a search of a similar op learnt. A user's kernel keeps the default that its
// author chose.
std::optional<Built> learnt_kernel(Builder& builder, const SizeBucket& bucket) {
  const std::string log = Store(builder.settings().store).database_path();
  if (!builder.op().graph() || !runs_here(builder.target()) || !path_exists(log)) return std::nullopt;
  const tuner::Space space = builder.space(bucket.sizes);
  std::optional<tuner::Point> point;
  try {
    point = learnt_default(tuner::Log(log, tuner::Log::Access::Read), search_subject(builder, bucket), space);
  } catch (const Error&) {
    return std::nullopt;  // the next search sets a damaged log aside
  }
  if (!point) return std::nullopt;
  const tuner::Config config = space.config(*point);
  const Library library = builder.build({&config, 1}, builder.shipped_mode()).front();
  const Built kernel{library.path, config};
  return library.verdict.ok() && verify_default(builder, bucket.sizes, kernel).ok() ? std::optional(kernel)
                                                                                    : std::nullopt;
}

TuneResult defer_one(const DeferredOp& deferred, const Settings& settings) {
  const SizeBucket bucket = plan_buckets(deferred.op->signature(), dims_at(deferred.sizes)).back();
  Builder builder(*deferred.op, settings);
  if (std::optional<TuneResult> known = intact_result(builder, bucket.sizes)) {
    adopt_committed(Store(settings.store), *deferred.op, deferred.op->naming());
    return std::move(*known);
  }

  Store(settings.store).create();
  ChosenKernel chosen = choose_kernel(builder, bucket.sizes, {.kind = ConfigChoice::Kind::Default});
  auto details = nlohmann::ordered_json::parse(
      write_details({.key = bucket_key(builder, bucket), .default_config = chosen.kernel.config}));
  if (std::optional<Built> learnt = learnt_kernel(builder, bucket)) {
    chosen.kernel = std::move(*learnt);
  } else {
    build_chosen(builder, {&chosen, 1}, builder.shipped_mode());
    require_right_default(builder, bucket.sizes, chosen.kernel);
  }
  details["defer_calls"] = deferred.calls;
  details["verified"] = gives_results_here(builder.target());
  const RankedResult ranked{.config = chosen.kernel.config, .library = chosen.kernel.library};
  return commit_bucket(builder, bucket, {&ranked, 1}, details.dump(), true);
}

}  // namespace

std::vector<Deferral> defer(std::span<const DeferredOp> ops, const Settings& settings) {
  // The caller's callbacks belong to the caller's thread.
  std::atomic<bool> stopped = false;
  Settings shared = settings;
  shared.on_note = nullptr;
  shared.cancelled = [&] { return stopped.load(); };

  std::vector<Deferral> deferrals(ops.size());
  std::atomic<std::size_t> next = 0;
  const auto take_ops = [&] {
    for (std::size_t i = next++; i < ops.size() && !stopped; i = next++) {
      try {
        deferrals[i].result = defer_one(ops[i], shared);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::WorkFailed && error.kind() != ErrorKind::Internal) throw;
        deferrals[i].failure = error.what();
      }
    }
  };
  std::vector<std::future<void>> threads(std::min<std::size_t>(ops.size(), CompilerPool::width()));
  for (auto& thread : threads) thread = std::async(std::launch::async, take_ops);
  for (auto& thread : threads) {
    while (thread.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      if (settings.cancelled && settings.cancelled()) stopped = true;
    }
    thread.get();
  }
  if (stopped) fail(ErrorKind::Interrupted, "interrupted");
  return deferrals;
}

}  // namespace autotune::driver
