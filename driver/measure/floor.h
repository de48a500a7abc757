// The floor: loops that move an op's bytes and compute nothing. They are built and timed as any kernel is.
#pragma once

#include <string>
#include <vector>

#include "driver/measure/testbed.h"

namespace autotune::driver {

struct FloorLoop {
  std::string description;  // "256-byte steps, streaming stores, 2 threads"
  Kernel kernel;
};

// Which is quickest depends on the machine and the sizes, so the caller times them all.
std::vector<FloorLoop> build_floor_loops(Builder& builder, const SymbolValues& sizes);

}  // namespace autotune::driver
