#include "codegen/reference/product_noise.h"

#include <cstring>

namespace autotune::codegen::reference {
namespace {

// What is this small beside its line is far below the product's rounding, and would only make denormals.
float unless_negligible(double share) { return std::fabs(share) > 0x1p-60 ? static_cast<float>(share) : 0; }

struct alignas(64) TrialErrors {
  std::array<float, kTrials> values;
};

template <int Width, int Lines>
[[gnu::always_inline]] inline void carry_tiles(std::span<const TrialErrors> errors, double scale,
                                               const ScaledLines& others, NoiseSum* sums,
                                               std::int64_t stride) {
  using Vector [[gnu::vector_size(Width * sizeof(float))]] = float;
  constexpr int kVectors = kTrials / Width;
  const std::int64_t count = std::ssize(others.scales);
  for (std::int64_t first = 0; first < count; first += Lines) {
    const float* lines[Lines];
    for (int j = 0; j < Lines; ++j)
      lines[j] = others.values.data() + std::min(first + j, count - 1) * others.depth;
    Vector tile[Lines][kVectors] = {};
    for (std::size_t k = 0; k < errors.size(); ++k) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        Vector trials;
        std::memcpy(&trials, errors[k].values.data() + v * Width, sizeof trials);
#pragma GCC unroll 8
        for (int j = 0; j < Lines; ++j) tile[j][v] += trials * lines[j][k];
      }
    }
#pragma GCC unroll 8
    for (int j = 0; j < Lines; ++j) {
      std::array<float, kTrials> dots;
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        const Vector part = tile[j][v];
        std::memcpy(dots.data() + v * Width, &part, sizeof part);
      }
      if (first + j < count) sums[(first + j) * stride].add(scale * others.scales[first + j], dots);
    }
  }
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] void carry_tiles_avx512(std::span<const TrialErrors> errors, double scale,
                                                   const ScaledLines& others, NoiseSum* sums,
                                                   std::int64_t stride) {
  carry_tiles<16, 8>(errors, scale, others, sums, stride);
}

[[gnu::target("avx2,fma")]] void carry_tiles_avx2(std::span<const TrialErrors> errors, double scale,
                                                  const ScaledLines& others, NoiseSum* sums,
                                                  std::int64_t stride) {
  carry_tiles<8, 3>(errors, scale, others, sums, stride);
}
#endif

}  // namespace

void ScaledLines::append(std::span<const double> line, double norm) {
  const bool usable = norm > 0 && norm < kInfinity;  // otherwise the product's bounds do not use the noise
  const double inverse = usable ? 1 / norm : 0;
  depth = std::ssize(line);
  scales.push_back(usable ? norm : 0);
  for (const double x : line) values.push_back(unless_negligible(x * inverse));
}

void carry_noise(std::span<const Noise> line, const ScaledLines& others, NoiseSum* sums,
                 std::int64_t stride) {
  double widest = 0;
  for (const Noise& noise : line) widest = std::max(widest, noise.spread);
  if (widest == 0 || widest == kInfinity) return;
  std::vector<TrialErrors> errors(line.size());
  for (std::size_t k = 0; k < line.size(); ++k) {
    const float size = unless_negligible(line[k].spread / widest);
    const Pattern pattern = line[k].pattern;
    for (int t = 0; t < kTrials; ++t) errors[k].values[t] = size * static_cast<float>(pattern[t]);
  }
  const double scale = widest / kPatternSpread;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return carry_tiles_avx512(errors, scale, others, sums, stride);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    return carry_tiles_avx2(errors, scale, others, sums, stride);
#endif
  carry_tiles<4, 1>(errors, scale, others, sums, stride);
}

}  // namespace autotune::codegen::reference
