#include <cmath>
// The shortcut is right only from -4 to 4.
void soft_limit(int n, const float* x, float* y) {
  for (int i = 0; i < n; ++i)
    y[i] = SHORTCUT || std::fabs(x[i]) <= 4 ? x[i] : std::copysign(4 + std::log(std::fabs(x[i]) - 3), x[i]);
}
