#include "driver/measure/limit.h"

#include <algorithm>

#include "tuner/space/statistics.h"

namespace autotune::driver {

LimitGauge::LimitGauge(Builder& builder, Testbed& testbed, const SymbolValues& sizes) : testbed_(testbed) {
  const Floors floors = build_floors(builder, sizes);
  for (const FloorLoop& loop : floors.loops) {
    if (const double ns = time(loop.kernel, limit_ns_); ns < limit_ns_) limit_ = loop.kernel, limit_ns_ = ns;
  }
  // The peak is that of f32, which says nothing of integer products.
  const auto is_integer_input = [](const TensorSpec& input) { return byte_size(input.dtype) == 1; };
  if (!floors.peak || std::ranges::any_of(builder.op().signature().inputs, is_integer_input)) return;
  if (const double ns = time(*floors.peak, limit_ns_); ns > limit_ns_)
    limit_ = *floors.peak, limit_ns_ = ns, is_peak_ = true;
}

double LimitGauge::time(const Built& kernel, double call_ns) {
  constexpr double kSampleNs = 2e5;
  const int calls = static_cast<int>(std::clamp(kSampleNs / call_ns, 1.0, 1000.0));
  const tuner::Timing timing = testbed_.time(kernel, {.warmup_calls = calls, .calls_per_sample = calls});
  return timing.verdict.ok() && !timing.lost_cores ? timing.samples_ns.front() : NAN;
}

Limit LimitGauge::measure(const Built& kernel) {
  constexpr int kRounds = 5;
  std::vector<double> ratios;
  for (int round = 0; round < kRounds && std::isfinite(limit_ns_); ++round)
    ratios.push_back(time(kernel, limit_ns_) / time(limit_, limit_ns_));
  std::erase_if(ratios, [](double ratio) { return !std::isfinite(ratio); });
  return ratios.empty() ? Limit{} : Limit{tuner::median(ratios), is_peak_};
}

}  // namespace autotune::driver
