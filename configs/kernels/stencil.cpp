// One step of heat diffusion. `in` has a border of one cell round the rows and columns of `out`.
#include "autotune/kernel_abi.h"
#include "stencil_tiling.h"

static float diffuse(const float* cell, int pitch, float weight) {
  return *cell + weight * (cell[-pitch] + cell[pitch] + cell[-1] + cell[1] - 4 * *cell);
}

// A parameter of the context's type is given the runtime's threads.
void stencil(const float* in, float* out, int rows, int columns, float weight, const StencilTiling& tiling,
             const AutotuneKernelContext* context) {
  auto do_tile = [&](int tile) {
    const int top = tile / tiling.tiles_across * tiling.tile_rows;
    const int left = tile % tiling.tiles_across * tiling.tile_columns;
    const int right = left + tiling.tile_columns < columns ? left + tiling.tile_columns : columns;
    const int pitch = columns + 2;
    const float share = weight;
    for (int row = top; row < top + tiling.tile_rows && row < rows; ++row) {
      const float* from = in + (row + 1) * pitch + 1;
      float* to = out + row * columns;
#pragma clang loop vectorize_width(LANES) interleave_count(UNROLL)
      for (int column = left; column < right; ++column) to[column] = diffuse(from + column, pitch, share);
    }
  };
  const auto task = [](void* closure, int tile) { (*static_cast<decltype(do_tile)*>(closure))(tile); };
  context->parallel_for(context->pool, tiling.tile_count, task, &do_tile);
}

void stencil_reference(const float* in, float* out, int rows, int columns, float weight) {
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column)
      out[row * columns + column] = diffuse(in + (row + 1) * (columns + 2) + column + 1, columns + 2, weight);
  }
}
