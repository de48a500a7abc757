// Finds stages that can share a loop over tiles, as attention goes head by head, and a norm's backward pass
// sums the columns of the rows that it has just read.
#pragma once

#include <set>

#include "codegen/cpu/tiles.h"

namespace autotune::codegen::cpu {

// Stages, sorted round one loop.
struct Chain {
  std::vector<Stage> before;
  std::vector<Stage> inside;  // each covers one tile
  std::vector<Stage> after;
  std::vector<Buffer> buffers;
  TileLoop loop;
  Size row_bytes;       // that the loop touches for each row
  Size link_row_bytes;  // of those, the ones that pass between its stages
};

// The ways to tile that the stages suggest, those of products first.
std::vector<TileSpace> tile_spaces(std::span<const Stage> stages, const std::vector<Buffer>& buffers);

// Nothing unless two stages or more provably keep to their tile of whatever passes between them.
// `read_later` are the buffers that other stages than these read.
std::optional<Chain> find_chain(std::span<const Stage> stages, std::vector<Buffer> buffers, Tiles tiles,
                                const std::set<BufferId>& read_later, bool may_split_sums);

}  // namespace autotune::codegen::cpu
