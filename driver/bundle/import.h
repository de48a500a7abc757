// Merges another store, a bundle or a log into a store.
#pragma once

#include <string>
#include <vector>

#include "driver/core/settings.h"

namespace autotune::driver {

// What was new to the store.
struct ImportResult {
  int trials = 0;
  int results = 0;  // buckets
  int remarks = 0;
  std::vector<std::string> skipped;  // a line for each thing that was damaged or unsafe; the rest is merged
};

// `source` is the folder of a store or a bundle, which is only read, or a log in any format that replay
// reads. Doing it again changes nothing, and it is safe beside the store's readers and writers. Of two
// results for the same build and sizes, the one with more search behind it stays. Of the settings it uses
// `store`, `cancelled` and `on_note`. Throws BadInput for the source, and Unavailable for the store.
ImportResult import_into_store(const std::string& source, const Settings& settings);

}  // namespace autotune::driver
