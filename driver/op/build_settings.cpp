#include "driver/op/build_settings.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "driver/op/builder.h"
#include "runtime/text/quoting.h"

namespace autotune::driver {

std::string with_compile_options(const std::string& details, const std::vector<std::string>& options) {
  if (options.empty()) return details;
  auto json = nlohmann::json::parse(details);
  json["compile_options"] = options;
  return json_text(json);
}

std::vector<std::string> compile_options_of(const Manifest& manifest) {
  std::vector<std::string> options;
  for (const Bucket& bucket : manifest.buckets) {
    const auto details = nlohmann::json::parse(bucket.details, nullptr, false);
    if (!details.contains("compile_options")) continue;
    for (const nlohmann::json& option : details["compile_options"]) {
      if (option.is_string()) options.push_back(option.get<std::string>());
    }
    break;
  }
  return options;
}

bool may_add_cpu_features(const std::string& option) {
  constexpr std::array kHarmless = {"-mno-", "-mtune", "-mllvm", "-mprefer-", "-mrecip", "-mcmodel"};
  return option.starts_with("-m") &&
         std::ranges::none_of(kHarmless, [&](const char* start) { return option.starts_with(start); });
}

Settings with_modes_of_build(const Op& op, const Manifest& manifest, const Settings& settings) {
  Settings guess = settings;
  if (guess.compile_options.empty()) guess.compile_options = compile_options_of(manifest);
  for (const CacheMode cache : {CacheMode::Hot, CacheMode::Cold}) {
    for (const bool force_unknown : {false, true}) {
      guess.cache = cache;
      guess.force_unknown = force_unknown;
      for (const bool same_bits : {false, true}) {
        guess.same_bits = same_bits;
        if (Builder(op, guess).build_id() == manifest.build.id) return guess;
      }
    }
  }
  return settings;
}

Settings settings_of_build(const Op& op, const Manifest& manifest, Settings settings) {
  settings.target = manifest.build.target;
  settings.threads = manifest.build.threads;
  return with_modes_of_build(op, manifest, settings);
}

}  // namespace autotune::driver
