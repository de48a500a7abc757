#include <complex.h>

void butterflies(int n, const float complex* twiddles, float complex* top, float complex* bottom) {
#pragma unroll UNROLL
  for (int i = 0; i < n; i++) {
    const float complex turned = bottom[i] * conjf(twiddles[i]);
    bottom[i] = top[i] - turned;
    top[i] += turned;
  }
}
