// The CPU features that the builder's libraries need.
#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "driver/build_settings.h"
#include "driver/jit/builder.h"
#include "driver/spec/source_files.h"
#include "runtime/system/cpu.h"

namespace autotune::driver {
namespace {

// With a compiler that does not say what it has used.
bool may_pass_target(const CompileJob& job, const Target& target, const UserFiles* files) {
  const auto adds = [&](const std::string& flag) {
    return may_add_cpu_features(flag) && std::ranges::count(target.compiler_flags, flag) == 0;
  };
  if (std::ranges::any_of(job.units.front().flags, adds)) return true;
  const auto chooses_instructions = [](const auto& file) {
    const SourceScan scan = scan_source(file.second);
    return std::ranges::any_of(std::array{"target", "__target__", "asm", "__asm", "__asm__"},
                               [&](const char* word) { return scan.uses.contains(word); });
  };
  return files != nullptr && (!library_candidates(job.link_flags).empty() ||
                              std::ranges::any_of(files->texts, chooses_instructions));
}

}  // namespace

std::vector<std::string> Builder::added_features(const CompiledFeatures& compiled, const CompileJob& job) {
  if (target_.is_cuda()) return {};
  if (!compiled.are_known) {
    // All that is known of such code is that this machine runs it.
    return may_pass_target(job, target_, source().user_files()) ? host_cpu().features
                                                                : std::vector<std::string>();
  }
  std::vector<std::string> features = compiled.allowed;
  // What is verified here never reaches a part that this machine cannot run.
  const bool is_verified = missing_cpu_features(target_.features).empty();
  std::ranges::copy_if(compiled.used, std::back_inserter(features), [&](const std::string& feature) {
    return !is_verified || missing_cpu_features({&feature, 1}).empty();
  });
  std::erase_if(features, std::not_fn(can_detect_cpu_feature));
  return features;
}

std::vector<std::string> Builder::features_needed(std::span<const std::string> libraries) const {
  std::set<std::string> features(target_.features.begin(), target_.features.end());
  for (const std::string& path : libraries) {
    const std::vector<std::string>& added = added_features_.at(path);
    features.insert(added.begin(), added.end());
  }
  return {features.begin(), features.end()};
}

}  // namespace autotune::driver
