#include "bench.h"

static void kernel_atax(int m, int n, REAL MATRIX(A, ROWS, COLUMNS), REAL VECTOR(x, COLUMNS),
                        REAL VECTOR(y, COLUMNS), REAL VECTOR(tmp, ROWS)) {
  for (int j = 0; j < n; j++) y[j] = 0;
  for (int i = 0; i < m; i++) {
    tmp[i] = 0;
    for (int j = 0; j < n; j++) tmp[i] += A[i][j] * x[j];
    for (int j = 0; j < n; j++) y[j] += A[i][j] * tmp[i];
  }
}
