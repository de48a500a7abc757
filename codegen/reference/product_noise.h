// Carries one operand's noise through a matrix product, at the cost of one f32 product for each trial.
#pragma once

#include <span>
#include <vector>

#include "codegen/reference/noise.h"

namespace autotune::codegen::reference {

// Rows or columns of the other operand. Each is divided by its scale, so that floats hold it.
struct ScaledLines {
  std::int64_t depth = 0;
  std::vector<float> values;
  std::vector<double> scales;

  // `norm` is at least the largest magnitude.
  void append(std::span<const double> line, double norm);
};

// Adds to sums[j * stride] the errors of the dot product of `line` and line j of `others`.
void carry_noise(std::span<const Noise> line, const ScaledLines& others, NoiseSum* sums, std::int64_t stride);

}  // namespace autotune::codegen::reference
