#include "bench.h"

static void kernel_covariance(int m, int n, REAL count, REAL MATRIX(data, COLUMNS, ROWS),
                              REAL MATRIX(cov, ROWS, ROWS), REAL VECTOR(mean, ROWS)) {
  for (int j = 0; j < m; j++) {
    mean[j] = 0;
    for (int i = 0; i < n; i++) mean[j] += data[i][j] / count;
  }
  for (int i = 0; i < m; i++)
    for (int j = i; j < m; j++) {
      REAL new = 0;
      for (int k = 0; k < n; k++) new += (data[k][i] - mean[i]) * (data[k][j] - mean[j]);
      cov[i][j] = cov[j][i] = new / (count - 1);
    }
}
