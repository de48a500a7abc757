#ifndef WIDTH
#define WIDTH 8
#endif

using Floats = float __attribute__((vector_size(4 * WIDTH)));

void scale(const float* x, float* y, int n, float gain) {
  for (int i = 0; i < n / WIDTH; ++i)
    reinterpret_cast<Floats*>(y)[i] = gain * reinterpret_cast<const Floats*>(x)[i];
}
