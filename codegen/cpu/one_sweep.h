// Sums a tile's columns in the very loop that goes along its rows, so that memory is never left idle.
#pragma once

#include "codegen/lower/program.h"

namespace autotune::codegen::cpu {

// Of the stages that cover one tile: each that reduces columns becomes one that only clears its results, and
// a stage that reduces the same rows adds to those. False if none could.
bool sweep_once(std::vector<Stage>& stages, const std::vector<Buffer>& buffers);

}  // namespace autotune::codegen::cpu
