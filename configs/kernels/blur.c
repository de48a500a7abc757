// A stencil of five points, in tiles.
void blur(int n, const float* __restrict from, float* __restrict to) {
  for (int top = 1; top < n - 1; top += TILE_ROWS) {
    for (int left = 1; left < n - 1; left += TILE_COLUMNS) {
      const int bottom = top + TILE_ROWS < n - 1 ? top + TILE_ROWS : n - 1;
      const int right = left + TILE_COLUMNS < n - 1 ? left + TILE_COLUMNS : n - 1;
      for (int i = top; i < bottom; ++i) {
        const float* row = from + i * n;
#pragma clang loop vectorize_width(WIDTH) interleave_count(INTERLEAVE)
        for (int j = left; j < right; ++j)
          to[i * n + j] = 0.2f * (row[j] + row[j - 1] + row[j + 1] + row[j - n] + row[j + n]);
      }
    }
  }
}
