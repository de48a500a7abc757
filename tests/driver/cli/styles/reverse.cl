__kernel void reverse_eights(__global const float* x, __global float* y, __local float* staged, int n) {
  const int own = get_local_id(0);
  staged[own] = x[get_global_id(0)];
  barrier(CLK_LOCAL_MEM_FENCE);
  y[get_global_id(0)] = staged[own ^ 7];
}
