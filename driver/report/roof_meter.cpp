#include "driver/report/roof_meter.h"

#include <algorithm>
#include <numeric>

#include "driver/jobs/bench.h"
#include "driver/workload/read_op.h"
#include "runtime/base/error.h"

namespace autotune::driver::report {
namespace {

constexpr double kTimedNanoseconds = 2e7;
constexpr const char* kOutOfTime = "the report's --budget ran out";

// Benchmarks measure the peak beside any op that has a product.
constexpr std::string_view kSmallProduct = R"({
  "name": "peak",
  "inputs": [{"name": "a", "dtype": "f32", "shape": [256, 256]}, {"name": "b", "dtype": "f32", "shape": [256, 256]}],
  "nodes": [{"name": "c", "op": "matmul", "args": ["a", "b"]}],
  "outputs": ["c"]})";

double flops_beside_products(const codegen::Graph& graph, const SymbolValues& sizes) {
  double flops = 0;
  for (const codegen::Node& node : graph.nodes) {
    if (!codegen::is_pointwise(node.op) && !codegen::is_reduction(node.op)) continue;
    double elements = 1;
    for (const Size& size : graph.nodes[node.args.front()].shape)
      elements *= static_cast<double>(size.evaluate(sizes));
    flops += elements;
  }
  return flops;
}

}  // namespace

RoofMeter::RoofMeter(const Settings& settings, double seconds)
    : cancelled_(settings.cancelled), wanted_(seconds > 0), left_(seconds) {}

std::string RoofMeter::why_not(const Workload& op, const Settings& as_tuned, const StoredBuild& build,
                               const TuneResult& result) const {
  if (!wanted_) return "the report was asked to time nothing";
  if (Store(as_tuned.store).is_bundle()) return "nothing is compiled for a bundle";
  if (left_.count() <= 0) return kOutOfTime;
  const Builder builder(op.whole(), as_tuned);
  if (builder.target().model != build.model) return "it was tuned on another kind of machine";
  const std::optional<TuneResult> serving = find_committed(builder, result.sizes);
  return serving && serving->build_id == build.id ? "" : "this build is not the one that serves";
}

double RoofMeter::peak_gflops(const Settings& settings) {
  const std::pair key(settings.target, settings.threads);
  if (!peaks_.contains(key)) {
    Settings hot = settings;
    hot.cache = CacheMode::Hot;
    const BenchResult result = bench(*parse_op(kSmallProduct, "-"), hot,
                                     {.configs = {{.kind = ConfigChoice::Kind::Default}}, .iterations = 25});
    peaks_[key] = result.peak ? result.product_flops / result.peak->time_ns : NAN;
  }
  return peaks_[key];
}

Roofline RoofMeter::measure(const Workload& op, Settings as_tuned, const StoredBuild& build,
                            const TuneResult& result) {
  const Work work = op.whole().work(result.sizes);
  Roofline roofline{std::accumulate(work.bytes.begin(), work.bytes.end(), 0.0), work.product_flops};
  if (op.whole().graph() != nullptr)
    roofline.flops += flops_beside_products(*op.whole().graph(), result.sizes);

  const auto start = std::chrono::steady_clock::now();
  as_tuned.cancelled = [&] {
    return std::chrono::steady_clock::now() - start > left_ || (cancelled_ && cancelled_());
  };
  try {
    roofline.why_untimed = why_not(op, as_tuned, build, result);
    if (!roofline.why_untimed.empty()) return roofline;
    BenchOptions options{.configs = {{.kind = ConfigChoice::Kind::Rank, .number = 1}}, .prerun_calls = 2};
    const double logged_ns = result.top.front().time_ns;
    options.iterations =
        logged_ns > 0 ? static_cast<int>(std::clamp(kTimedNanoseconds / logged_ns, 7.0, 1e4)) : 100;
    options.dims = dims_at(result.sizes);
    const BenchResult timed = bench(op, as_tuned, options);
    roofline.kernel_ns = timed.configs.front().time.time_ns;
    if (timed.floor) roofline.floor_ns = roofline.kernel_ns / timed.configs.front().over_floor;
    if (timed.peak) {
      roofline.peak_gflops = timed.product_flops / timed.peak->time_ns;
    } else if (timed.floor && roofline.flops > 0) {
      roofline.peak_gflops = peak_gflops(as_tuned);
    }
    if (!timed.floor) roofline.why_untimed = "there is no compiler for its loops";
  } catch (const Error& error) {
    throw_if_cancelled(cancelled_);
    const bool is_late = error.kind() == ErrorKind::Interrupted;
    if (!is_late) as_tuned.note(fmt::format("{}: {}", result.name, error.what()));
    roofline.why_untimed = is_late ? kOutOfTime : "timing it failed";
  }
  left_ -= std::chrono::steady_clock::now() - start;
  return roofline;
}

}  // namespace autotune::driver::report
