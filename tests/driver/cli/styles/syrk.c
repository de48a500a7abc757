void syrk(int n, int m, double alpha, double C[n][n], const double A[n][m]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) {
      double sum = 0;
#pragma unroll UNROLL
      for (int k = 0; k < m; k++) sum += A[i][k] * A[j][k];
      C[i][j] += alpha * sum;
    }
}
