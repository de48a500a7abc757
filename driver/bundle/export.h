// Copies committed kernels into a bundle, which the runtime can serve from with nothing else.
#pragma once

#include <string>
#include <vector>

#include "driver/core/settings.h"
#include "runtime/store/store.h"

namespace autotune::driver {

struct ExportOptions {
  std::string to;
  std::vector<NamedOp> ops;             // none for all. A model brings its pieces
  std::vector<std::string> companions;  // more ids, of which whatever the store has is taken
  // None for every build. An op that was not tuned for one of them is compiled for it.
  std::vector<std::string> targets;
  int topn = 0;              // 0 for every committed rank
  bool with_source = false;  // of the kernels that the user wrote
};

struct ExportResult {
  std::vector<Manifest> builds;      // as the bundle has them
  std::vector<std::string> skipped;  // a line for each thing that is damaged, or could not be built
};

// If `to` is a bundle already, it keeps its other builds. Threads in the settings take only the builds for
// that many. Throws WorkFailed if an op that was named has nothing committed, or if nothing at all has.
ExportResult export_bundle(const Settings& settings, const ExportOptions& options);

}  // namespace autotune::driver
