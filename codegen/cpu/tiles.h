// Cuts stages down to one tile: a run of rows of one batch.
#pragma once

#include "codegen/cpu/nest.h"

namespace autotune::codegen::cpu {

struct TileSpace {
  Size batches = 1;
  Size rows = 1;
  friend bool operator==(const TileSpace&, const TileSpace&) = default;
};

// The tiles of one loop, and the one in hand.
class Tiles {
 public:
  // `site` numbers the loop within its kernel.
  Tiles(TileSpace space, std::int64_t tile_rows, int site);

  const TileSpace& space() const { return space_; }
  bool cuts_rows() const { return in_batch_ != 1; }
  std::int64_t most_rows() const { return most_rows_; }

  // Takes the variables out of the stage's `outer`: between them they count the batches, the last fastest.
  // A last one that counts further leaves a variable for the rest. False if they do not fit.
  bool fix_batch(Stage& stage, const std::vector<VarId>& vars);
  // Replaces an outer variable, whose extent is a multiple of the rows, and returns the one that counts
  // within the tile.
  VarId fix_rows(Stage& stage, VarId var) const;
  // For a stage that reduces over the variable: returns one that reduces the tile's part into new
  // temporaries, and makes `stage` combine those.
  std::optional<Stage> reduce_tile(Stage& stage, VarId var, std::vector<Buffer>& buffers) const;

  // For a buffer with `row_span` elements in each row: where the tile starts, and how far it reaches.
  Size start(const Size& row_span) const { return (batch_ * space_.rows + first_) * row_span; }
  Size reach(const Size& row_span) const { return rows_ * row_span; }
  Size most_reach(const Size& row_span) const { return min(space_.rows, most_rows_) * row_span; }

  TileLoop loop() const { return loop_; }

 private:
  Size define(std::string_view label, const Size& value, std::int64_t least, std::int64_t most);

  TileSpace space_;
  std::int64_t most_rows_;
  int site_;
  Size in_batch_;  // tiles
  Size batch_ = 0;
  Size number_ = 0;  // within the batch
  Size first_ = 0;
  Size rows_;
  std::map<std::pair<Size, Size>, Size> digits_;  // of the batch, by weight and extent
  TileLoop loop_;
};

}  // namespace autotune::codegen::cpu
