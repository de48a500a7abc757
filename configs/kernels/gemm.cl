// C = A B for square matrices. A block takes a tile of C through local memory, and a thread a part of that in registers.
#define TILE_ROWS (block_size_y * ROWS)
#define TILE_COLUMNS (block_size_x * COLUMNS)

__kernel void gemm(const int n, __global const float* restrict a, __global const float* restrict b, __global float* restrict c) {
  __local float a_tile[TILE_ROWS][DEPTH], b_tile[DEPTH][TILE_COLUMNS];
  const int x = get_local_id(0), y = get_local_id(1), own = y * block_size_x + x;
  const int top = get_group_id(1) * TILE_ROWS, left = get_group_id(0) * TILE_COLUMNS;
  float sums[ROWS][COLUMNS] = {{0}};
  for (int first = 0; first < n; first += DEPTH) {
    for (int i = own; i < TILE_ROWS * DEPTH; i += block_size_x * block_size_y)
      a_tile[i / DEPTH][i % DEPTH] = a[(top + i / DEPTH) * n + first + i % DEPTH];
    for (int i = own; i < DEPTH * TILE_COLUMNS; i += block_size_x * block_size_y)
      b_tile[i / TILE_COLUMNS][i % TILE_COLUMNS] = b[(first + i / TILE_COLUMNS) * n + left + i % TILE_COLUMNS];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < DEPTH; ++k)
      for (int r = 0; r < ROWS; ++r)
        for (int s = 0; s < COLUMNS; ++s) sums[r][s] += a_tile[y * ROWS + r][k] * b_tile[k][x * COLUMNS + s];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  for (int r = 0; r < ROWS; ++r)
    for (int s = 0; s < COLUMNS; ++s) c[(top + y * ROWS + r) * n + left + x * COLUMNS + s] = sums[r][s];
}
