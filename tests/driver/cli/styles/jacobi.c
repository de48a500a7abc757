#ifndef N
#define N 90
#endif
#ifndef STRIP
#define STRIP 16
#endif

static void sweep(int n, double from[N][N], double to[N][N]) {
  for (int first = 1; first < n - 1; first += STRIP)
    for (int i = 1; i < n - 1; i++)
      for (int j = first; j < first + STRIP && j < n - 1; j++)
        to[i][j] = 0.2 * (from[i][j] + from[i][j - 1] + from[i][j + 1] + from[i + 1][j] + from[i - 1][j]);
}

static void jacobi_2d(int tsteps, int n, double A[N][N], double B[N][N]) {
  for (int t = 0; t < tsteps; t++) {
    sweep(n, A, B);
    sweep(n, B, A);
  }
}
