void heat_3d(int n, const float A[restrict n][n][n], float B[restrict n][n][n]) {
#pragma omp parallel for collapse(2)
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++)
      for (int k = 1; k < n - 1; k++)
        B[i][j][k] = 0.25f * A[i][j][k] + 0.125f * (A[i + 1][j][k] + A[i - 1][j][k] + A[i][j + 1][k] +
                                                    A[i][j - 1][k] + A[i][j][k + 1] + A[i][j][k - 1]);
}
