// Rewrites of a built stage, in the order that lower() applies them.
#pragma once

#include <optional>

#include "codegen/lower/program.h"

namespace autotune::codegen {

// Joins pairs of axes that every index walks as one.
void merge_axes(Stage& stage);

// Writes out reductions and axes too short to fill a vector, so that a longer axis can.
void unroll_short_axes(Stage& stage, std::int64_t longest);

// Returns a stage that reduces `parts` pieces of each row into new temporaries, and makes `stage` combine
// them. Returns nothing if the stage's reductions cannot be computed side by side.
std::optional<Stage> split_reductions(Stage& stage, std::int64_t parts, std::vector<Buffer>& buffers);

}  // namespace autotune::codegen
