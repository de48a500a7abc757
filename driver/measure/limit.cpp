#include "driver/measure/limit.h"

#include <algorithm>

#include "codegen/patterns/find_attention.h"
#include "tuner/space/statistics.h"

namespace autotune::driver {
namespace {

// The floor and the peak count all of an op's bytes and products, so they do not bound one that skips some.
bool has_masked_attention(const codegen::Graph& graph) {
  const auto may_mask = [&](codegen::NodeId id) {
    const codegen::Primitive primitive = graph.nodes[id].op;
    return primitive == codegen::Primitive::Where || primitive == codegen::Primitive::Add;
  };
  return std::ranges::any_of(codegen::find_attention(graph), [&](const codegen::ScoreRegion& region) {
    return region.reduces && std::ranges::any_of(region.inner, may_mask);
  });
}

}  // namespace

LimitGauge::LimitGauge(Builder& builder, Testbed& testbed, const SymbolValues& sizes) : testbed_(testbed) {
  if (builder.op().graph() && has_masked_attention(*builder.op().graph())) return;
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
