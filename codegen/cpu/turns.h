// Lets a stage's vectors lie along an axis that some of its tensors are not contiguous in. Each tile of such
// a tensor is turned in registers, on its way into or out of a temporary that has the stage's own layout.
#pragma once

#include "codegen/cpu/tiles.h"

namespace autotune::codegen::cpu {

enum class Turn : std::uint8_t {
  None,
  AlongRows,   // for an operand that lies across the rows
  AcrossRows,  // each lane has a row of its own, which suits short ones
};

// The outer variable that tiles would be cut along, if the stage has anything to turn.
std::optional<VarId> turned_rows(const Stage& stage, Turn turn, const std::vector<Buffer>& buffers);

// The stages that take the place of one that covers a tile of at most `most_rows`, counted by `rows`.
std::vector<Stage> turn_stage(Stage stage, Turn turn, VarId rows, std::int64_t most_rows,
                              std::vector<Buffer>& buffers);

}  // namespace autotune::codegen::cpu
