template <int kStrip, typename Real>
void forward_layer(const Real* in, const Real* weights, Real* out, int inputs, int outputs) {
  for (int first = 0; first + kStrip <= outputs; first += kStrip) {
    Real sums[kStrip] = {};
    for (int i = 0; i < inputs; ++i) {
      for (int j = 0; j < kStrip; ++j) sums[j] += in[i] * weights[i * outputs + first + j];
    }
    for (int j = 0; j < kStrip; ++j) out[first + j] = sums[j] > 0 ? sums[j] : 0;
  }
}
