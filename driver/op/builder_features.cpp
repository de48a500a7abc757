// The CPU features that the builder's libraries need.
#include <algorithm>
#include <array>
#include <set>

#include "driver/op/build_settings.h"
#include "driver/op/builder.h"
#include "runtime/system/cpu.h"

namespace autotune::driver {

std::vector<std::string> Builder::added_features(const CompiledFeatures& compiled, const CompileJob& job) {
  if (!target_.is_host()) return {};
  if (!compiled.are_known) {
    // All that is known of such code is that this machine runs it, if it is for this kind.
    if (target_.architecture != host_cpu().architecture) return {};
    const auto adds = [&](const std::string& flag) {
      return may_add_cpu_features(flag) &&
             std::ranges::count(target_.toolchain->traits.host_flags, flag) == 0;
    };
    const bool may_pass = std::ranges::any_of(job.units.front().flags, adds) || source().may_pass_target();
    return may_pass ? host_cpu().features : std::vector<std::string>();
  }
  std::vector<std::string> features = compiled.allowed;
  // What is verified here never reaches a part that this machine cannot run.
  const bool is_verified = missing_cpu_features(target_.features).empty();
  std::ranges::copy_if(compiled.used, std::back_inserter(features), [&](const std::string& feature) {
    return !is_verified || missing_cpu_features({&feature, 1}).empty();
  });
  std::erase_if(features, [&](const std::string& feature) {
    return !can_detect_cpu_feature(target_.architecture, feature);
  });
  return features;
}

StoredBuild Builder::describe_build(std::span<const std::string> libraries) const {
  std::set<std::string> features(target_.features.begin(), target_.features.end());
  for (const std::string& path : libraries) {
    // One that comes back from the store is a generated piece's, which needs only its target's.
    if (op_.graph() != nullptr && !added_features_.contains(path)) continue;
    const std::vector<std::string>& added = added_features_.at(path);
    features.insert(added.begin(), added.end());
  }
  return {
      build_id_,     target_.device,   target_.name, target_.architecture, {features.begin(), features.end()},
      target_.model, settings_.threads};
}

}  // namespace autotune::driver
