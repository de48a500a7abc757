// Bounds a store by size or age.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "driver/bundle/inventory.h"
#include "driver/core/settings.h"

namespace autotune::driver {

struct GcOptions {
  std::optional<std::int64_t> max_bytes;
  std::optional<double> max_age_seconds;
  bool dry_run = false;
};

struct GcResult {
  std::vector<StoreItem> removed;  // least recently used first
  std::int64_t bytes_before = 0;
  std::int64_t bytes_after = 0;  // for a dry run, an estimate
};

// Removes what nothing can use, and then what was used least recently until the limits hold. A build goes
// with its trials. It spares the pieces of a model that stays, searches in progress, and what a later release
// wrote. Readers see a kernel whole or not at all. Throws Unavailable.
GcResult collect_garbage(const Settings& settings, const GcOptions& options);

}  // namespace autotune::driver
