#include "stencil_tiling.h"

// `tiling` comes with its knobs set, and the other parameters come from the spec's "args" by name.
bool plan_tiles(StencilTiling& tiling, int rows, int columns) {
  if (tiling.tile_rows < 1 || tiling.tile_columns < 1) return false;
  tiling.tiles_across = (columns + tiling.tile_columns - 1) / tiling.tile_columns;
  tiling.tile_count = tiling.tiles_across * ((rows + tiling.tile_rows - 1) / tiling.tile_rows);
  return true;
}
