// A kernel's loops as data: its stages in order, some of them inside loops over tiles.
#pragma once

#include <algorithm>

#include "codegen/cpu/stage_form.h"
#include "codegen/lower/program.h"

namespace autotune::codegen::cpu {

// A constant of one step of a loop, in terms of `tile`, the step's number, and of earlier locals.
struct TileLocal {
  std::string name;
  Size value;
};

// Each thread takes its tiles through all the loop's stages, which cover one tile. What passes between them
// stays in one core's cache, and no thread waits for another.
struct TileLoop {
  std::size_t first = 0;  // of its stages
  std::size_t end = 0;
  Size tiles;
  std::vector<TileLocal> locals;
  // Set if a last tile may be short. The host plans for a whole one, so it knows that local as this number.
  std::optional<TileLocal> most_rows;
  Size last_rows;  // of a batch's last tile, if that is short
};

struct Nest {
  Program program;
  std::vector<TileLoop> loops;   // in order
  std::vector<StageForm> forms;  // for each stage; a product has no use for its own

  // Null for a stage that covers whole tensors.
  const TileLoop* loop_of(std::size_t stage) const {
    const auto found = std::ranges::find_if(loops, [&](const TileLoop& loop) { return stage < loop.end; });
    return found != loops.end() && stage >= found->first ? &*found : nullptr;
  }
  // How often the stage runs in a call.
  Size runs_of(std::size_t stage) const { return loop_of(stage) ? loop_of(stage)->tiles : 1; }
};

// At the sizes being tuned. A symbol with no value takes its greatest.
inline std::int64_t typical_size(const Size& size, const SymbolValues& sizes) {
  return std::max<std::int64_t>(size.substitute(sizes).upper(), 1);
}

}  // namespace autotune::codegen::cpu
