// All that another machine needs to tune an op as this one would.
#pragma once

#include <string>

#include "driver/core/settings.h"
#include "driver/workload/workload.h"

namespace autotune::driver {

struct Parcel {
  std::string folder;
  std::string file;  // the packed op, within the folder
};

// Writes `parent`/OP_ID/: the packed op, in data/ a kernel spec's sample files, and in store/ the results and
// trials that the settings' store has of it, and of a model's pieces. Ops that differ only in names share the
// folder. Throws Unavailable.
Parcel write_parcel(const Workload& op, const Settings& settings, const std::string& parent);

}  // namespace autotune::driver
