// Times a kernel, and for a user's adds what its objective makes of it.
#pragma once

#include "driver/measure/meters.h"
#include "driver/measure/testbed.h"

namespace autotune::driver {

Meters::Of meters_for(const Builder& builder);

// A kernel that breaks one of the objective's limits is wrong.
tuner::Timing time_and_assess(const Builder& builder, const SymbolValues& sizes, Testbed& testbed,
                              const Built& kernel, const tuner::TimingRequest& plan);

}  // namespace autotune::driver
