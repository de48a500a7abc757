#include "negate_tiling_data.h"

extern "C" void negate(const NegateTiling* tiling, const float* x, float* y) {
  for (int block = 0; block < tiling->blocks; ++block) {
    const int first = block * tiling->block;
    for (int i = first; i < first + tiling->block && i < tiling->n; ++i) y[i] = -x[i];
  }
}
