#ifndef WGS
#define WGS 64
#endif
#ifndef UNROLL
#define UNROLL 4
#endif

__kernel __attribute__((reqd_work_group_size(WGS, 1, 1)))
void Xgemv(const int m, const int n, const __global float* restrict a, const __global float* restrict x, __global float* y) {
  const int row = get_global_id(0);
  if (row >= m) return;
  float sum = 0.0f;
  for (int k = 0; k < n; k += UNROLL) {
#pragma unroll
    for (int u = 0; u < UNROLL; u++) sum += a[(k + u) * m + row] * x[k + u];
  }
  y[row] = sum;
}
