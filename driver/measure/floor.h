// The floor: loops that move an op's bytes and compute nothing. They are built and timed as any kernel is.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "driver/measure/testbed.h"

namespace autotune::driver {

struct FloorLoop {
  std::string description;  // "256-byte steps, streaming stores, 2 threads"
  Built kernel;
};

struct Floors {
  // Which is quickest depends on the machine and the sizes, so the caller times them all.
  std::vector<FloorLoop> loops;
  // For an op with matrix products: as many f32 multiply-adds as they have, on registers alone.
  std::optional<Built> peak;
};

Floors build_floors(Builder& builder, const SymbolValues& sizes);

}  // namespace autotune::driver
