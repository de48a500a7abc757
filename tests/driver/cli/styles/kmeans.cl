__kernel void assign(__global const float* points, __constant float* centres, __global int* nearest, int count) {
  const int i = get_global_id(0);
  if (i >= count) return;
  int best = 0;
  for (int k = 1; k < 8; k++)
    if (fabs(points[i] - centres[k]) < fabs(points[i] - centres[best])) best = k;
  nearest[i] = best;
}
