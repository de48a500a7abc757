#ifndef WGS
#define WGS 64
#endif
#ifndef WPT
#define WPT 1
#endif

__kernel __attribute__((reqd_work_group_size(WGS, 1, 1)))
void Xaxpy(const int n, const float alpha, const __global float4* restrict x, __global float4* y) {
#pragma unroll
  for (int w = 0; w < WPT; w++) {
    const int id = get_global_id(0) * WPT + w;
    if (id < n) y[id] = mad(alpha, x[id], y[id]);
  }
}
