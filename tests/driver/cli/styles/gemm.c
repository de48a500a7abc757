#include "bench.h"

static void init_array(int ni, int nj, REAL MATRIX(C, ROWS, COLUMNS)) {
  for (int i = 0; i < ni; i++)
    for (int j = 0; j < nj; j++) C[i][j] = (REAL)(i * j % ni) / ni;
}

static void kernel_gemm(int ni, int nj, int nk, REAL alpha, REAL beta, REAL MATRIX(C, ROWS, COLUMNS),
                        REAL MATRIX(A, ROWS, DEPTH), REAL MATRIX(B, DEPTH, COLUMNS)) {
#pragma scop
  for (int i = 0; i < ni; i++) {
    for (int j = 0; j < nj; j++) C[i][j] *= beta;
    for (int k = 0; k < nk; k++)
      for (int j = 0; j < nj; j++) C[i][j] += alpha * A[i][k] * B[k][j];
  }
#pragma endscop
}

int main(void) {
  int ni = ROWS, nj = COLUMNS, nk = DEPTH;
  REAL(*C)[ROWS][COLUMNS] = bench_allocate(ROWS * COLUMNS);
  REAL(*A)[ROWS][DEPTH] = bench_allocate(ROWS * DEPTH);
  REAL(*B)[DEPTH][COLUMNS] = bench_allocate(DEPTH * COLUMNS);
  init_array(ni, nj, *C);
  kernel_gemm(ni, nj, nk, 1.5, 1.2, *C, *A, *B);
  fprintf(stderr, "%f\n", (*C)[0][0]);
}
