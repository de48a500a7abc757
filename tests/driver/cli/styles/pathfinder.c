#include <stdlib.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))

void find_path(int rows, int cols, const int* wall, int* best) {
  int* above = malloc(cols * sizeof *above);
  memcpy(best, wall, cols * sizeof *best);
  for (int r = 1; r < rows; r++) {
    memcpy(above, best, cols * sizeof *above);
    for (int c = 0; c < cols; c++)
      best[c] =
          wall[r * cols + c] + MIN(above[c], MIN(above[c > 0 ? c - 1 : c], above[c < cols - 1 ? c + 1 : c]));
  }
  free(above);
}
