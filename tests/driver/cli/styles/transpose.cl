__kernel void transpose(const int n, __global const float* from, __global float* to) {
  const int x = get_global_id(0), y = get_global_id(1);
  if (x < n && y < n) to[x * n + y] = from[y * n + x];
}
