#include "driver/measure/objective.h"

#include <algorithm>
#include <cmath>

#include "codegen/reference/compare.h"
#include "tuner/space/statistics.h"

namespace autotune::driver {
namespace {

void add_reported(const Op& op, Testbed& testbed, const Built& kernel, tuner::Timing& timing) {
  const Execution execution = testbed.execute(kernel, {.blank = kBlankByte});
  timing.verdict = execution.verdict;
  for (std::size_t k = 0; k < execution.outputs.size(); ++k) {
    const std::string& name = op.signature().outputs[k].name;
    const Tensor& output = execution.outputs[k];
    if (std::ranges::count(op.info().reported, name) == 0) continue;
    timing.measures[name] = codegen::element_value(output.dtype, output.bytes.data(), 0);
    if (output.bytes.size() > 1 &&
        std::ranges::count(output.bytes, std::byte{kBlankByte}) == std::ssize(output.bytes))
      timing.verdict = {tuner::Status::Wrong, "it does not report " + name};
  }
}

}  // namespace

Meters::Of meters_for(const Builder& builder) {
  return builder.target().device == "cuda" ? Meters::Of::Gpu : Meters::Of::Cpu;
}

tuner::Timing time_and_assess(const Builder& builder, const SymbolValues& sizes, Testbed& testbed,
                              const Built& kernel, const tuner::TimingRequest& plan) {
  const Op& op = builder.op();
  tuner::Timing timing = testbed.time(kernel, plan);
  if (!timing.verdict.ok() || !op.info().is_users_kernel()) return timing;
  const double call_ns = tuner::median(timing.samples_ns);
  if (!timing.measures.contains("energy") && std::ranges::count(op.info().measures_needed, "energy") > 0) {
    const double seconds =
        2 * (meters_for(builder) == Meters::Of::Gpu ? kShortestGpuEnergySeconds : kShortestCpuEnergySeconds);
    timing =
        testbed.time(kernel, {0, static_cast<int>(std::ceil(1e9 * seconds / std::max(call_ns, 1.0))), 1});
  }
  if (timing.verdict.ok() && !op.info().reported.empty()) add_reported(op, testbed, kernel, timing);
  if (!timing.verdict.ok()) return timing;
  tuner::Resources measured = timing.measures;
  measured.try_emplace("time", call_ns * 1e-6);
  const Assessment assessment = op.assess(kernel.config, sizes, measured);
  timing.cost = assessment.cost;
  if (!assessment.broken_limit.empty()) timing.verdict = {tuner::Status::Wrong, assessment.broken_limit};
  return timing;
}

}  // namespace autotune::driver
