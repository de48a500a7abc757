// Rewrites of a built stage, in the order that lower() applies them.
#pragma once

#include <optional>

#include "codegen/lower/program.h"

namespace autotune::codegen {

// Joins pairs of axes that every index walks as one.
void merge_axes(Stage& stage);

// Writes out reductions and axes too short to fill a vector, so that a longer axis can.
void unroll_short_axes(Stage& stage, std::int64_t longest);

// Whether the stage is reductions over the same variables, none of which needs another.
bool reduces_side_by_side(const Stage& stage);

// One of the runs into which a reduced variable is cut.
struct ReducedPiece {
  VarId cut = -1;
  Index start;
  VarId within = -1;  // counts from the start
  Index number;
  VarId part = -1;  // counts the pieces
};

// For such a stage: returns one that reduces the piece into new temporaries, and makes `stage` combine them.
Stage reduce_piece(Stage& stage, const ReducedPiece& piece, std::vector<Buffer>& buffers);

// The same for `parts` pieces of each row, all in one stage. Returns nothing for any other stage.
std::optional<Stage> split_reductions(Stage& stage, std::int64_t parts, std::vector<Buffer>& buffers);

}  // namespace autotune::codegen
