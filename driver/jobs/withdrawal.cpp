#include "driver/jobs/withdrawal.h"

#include <fmt/core.h>

#include "driver/op/build_settings.h"
#include "driver/results/bundle_index.h"
#include "runtime/base/hash.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

// The same config is the same code in this build, and for a user's kernel in any with the same options.
bool withdraw_one(const Builder& builder, const Built& kernel, const tuner::Verdict& verdict) {
  const std::string checksum = hash_text(try_read_file(kernel.library).value_or(""));
  const std::string config = config_text_for_manifest(kernel.config);
  const bool is_users = builder.op().info().is_users_kernel();
  bool is_of_this_code = false;
  const int count = withdraw_kernels(builder, [&](const Manifest& manifest, const RankedKernel& ranked) {
    if (ranked.config != config) return false;
    const bool is_same_code =
        manifest.build.id == builder.build_id() ||
        (is_users && compile_options_of(manifest) == builder.settings().compile_options);
    is_of_this_code |= is_same_code;
    return is_same_code || ranked.checksum == checksum;
  });
  if (count == 0) return false;
  const Store store(builder.settings().store);
  if (store.is_bundle()) {
    publish_bundle_index(store);
  } else if (is_of_this_code) {
    KnownFailures(builder).add(kernel.config, verdict);
  }
  builder.settings().note(fmt::format("{} ({}) is withdrawn from {}, and no longer serves",
                                      builder.op().info().identifier, tuner::to_text(kernel.config),
                                      store.root()));
  return true;
}

bool withdraw_each(const Builder& builder, std::span<const Built> kernels,
                   std::span<const Finding> findings) {
  bool is_any = false;
  for (std::size_t i = 0; i < kernels.size(); ++i)
    is_any |= proves_a_fault(findings[i].verdict) && withdraw_one(builder, kernels[i], findings[i].verdict);
  return is_any;
}

std::vector<Built> serving_ranks(Builder& builder, const SymbolValues& sizes) {
  std::vector<Built> ranks;
  if (Store(builder.settings().store).builds(builder.op().info().id).empty()) return ranks;
  const std::optional<TuneResult> committed = find_committed(builder, sizes);
  for (std::uint64_t rank = 1; committed && rank <= committed->top.size(); ++rank)
    ranks.push_back(choose_kernel(builder, sizes, {ConfigChoice::Kind::Rank, rank}).kernel);
  return ranks;
}

}  // namespace

bool withdraw_failures(Builder& builder, const SymbolValues& sizes, Verifier& verifier,
                       std::span<const Built> kernels, std::span<const Finding> findings) {
  if (!withdraw_each(builder, kernels, findings)) return false;
  std::vector<Built> ranks;
  do {
    ranks = serving_ranks(builder, sizes);
  } while (withdraw_each(builder, ranks, verifier.verify_to_ship(ranks)));
  return true;
}

}  // namespace autotune::driver
