#pragma once

struct StencilTiling {
  // Knobs. Being fields, they change with no recompile.
  int tile_rows;
  int tile_columns;
  // The host function derives these.
  int tiles_across;
  int tile_count;
};
