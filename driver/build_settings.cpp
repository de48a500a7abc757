#include "driver/build_settings.h"

#include "driver/jit/builder.h"

namespace autotune::driver {

Settings settings_of_build(const Op& op, const StoredBuild& build, Settings settings) {
  settings.target = build.target;
  settings.threads = build.threads;
  for (const CacheMode cache : {CacheMode::Hot, CacheMode::Cold}) {
    for (const bool force_unknown : {false, true}) {
      Settings guess = settings;
      guess.cache = cache;
      guess.force_unknown = force_unknown;
      if (Builder(op, guess).build_id() == build.id) return guess;
    }
  }
  return settings;
}

}  // namespace autotune::driver
