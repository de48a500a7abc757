#include <omp.h>

#ifndef CHUNK
#define CHUNK 8
#endif

void hotspot(float* result, const float* temp, const float* power, int rows, int cols, float step) {
  const int team = omp_get_max_threads();
#pragma omp parallel for schedule(static, CHUNK) num_threads(team)
  for (int r = 1; r < rows - 1; r++)
    for (int c = 1; c < cols - 1; c++) {
      const float* at = temp + r * cols + c;
      result[r * cols + c] =
          *at + step * (power[r * cols + c] + at[-1] + at[1] + at[-cols] + at[cols] - 4 * *at);
    }
}
