#include "driver/jobs/bench.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "driver/jobs/op_problem.h"
#include "driver/measure/floor.h"
#include "driver/measure/locks.h"
#include "driver/results/ready_kernels.h"
#include "runtime/base/error.h"
#include "tuner/space/statistics.h"

namespace autotune::driver {
namespace {

constexpr int kBenchRounds = 25;
constexpr int kUsualIterations = 1000;
constexpr double kUsualNanoseconds = 2e9;
constexpr int kFloorsKept = 2;
// After another kernel has run, it takes this long for the threads to wake and the caches to settle.
constexpr double kSettleNanoseconds = 3e5;

struct Entrant {
  Built kernel;
  std::string label;
  double estimate_ns = 0;
  std::vector<double> rounds_ns;
};

Measured summarise_rounds(const std::vector<double>& values) {
  const tuner::Interval interval = tuner::median_interval(values);
  return {tuner::median(values), interval.low, interval.high};
}

std::vector<double> paired_ratios(const Entrant& entrant, const Entrant& base) {
  std::vector<double> ratios(entrant.rounds_ns.size());
  std::ranges::transform(entrant.rounds_ns, base.rounds_ns, ratios.begin(), std::divides());
  return ratios;
}

double paired_ratio(const Entrant& entrant, const Entrant& base) {
  return tuner::median(paired_ratios(entrant, base));
}

double time_entrant(Testbed& testbed, const Entrant& entrant, int warmup_calls, int calls) {
  const tuner::Timing timing = testbed.time(entrant.kernel, {warmup_calls, calls, 1});
  if (!timing.verdict.ok())
    fail(ErrorKind::WorkFailed, "{} failed: {}", entrant.label, timing.verdict.message);
  return std::max(timing.samples_ns.front(), 1e-3);
}

int settling_calls(const Entrant& entrant) {
  if (entrant.estimate_ns > 100 * kSettleNanoseconds) return 0;
  return 2 + static_cast<int>(kSettleNanoseconds / std::max(entrant.estimate_ns, 10.0));
}

void run_rounds(Testbed& testbed, std::vector<Entrant>& entrants, int iterations, int most_rounds,
                std::mt19937_64& random) {
  std::vector<Entrant*> order;
  for (Entrant& entrant : entrants) order.emplace_back(&entrant)->rounds_ns.clear();
  const int rounds = std::min(iterations, most_rounds);
  for (int round = 0; round < rounds; ++round) {
    const int calls = iterations / rounds + (round < iterations % rounds ? 1 : 0);
    std::ranges::shuffle(order, random);
    for (Entrant* entrant : order) {
      entrant->estimate_ns = time_entrant(testbed, *entrant, settling_calls(*entrant), calls);
      entrant->rounds_ns.push_back(entrant->estimate_ns);
    }
  }
}

void sort_by_time(std::span<Entrant> entrants) {
  std::ranges::sort(entrants, {}, [](const Entrant& entrant) { return tuner::median(entrant.rounds_ns); });
}

std::vector<Entrant> quickest_floors(Testbed& testbed, const std::vector<FloorLoop>& loops,
                                     std::mt19937_64& random) {
  constexpr int kHeats = 5;
  std::vector<Entrant> floors;
  for (const FloorLoop& loop : loops) {
    Entrant& floor = floors.emplace_back(Entrant{loop.kernel, loop.description});
    floor.estimate_ns = time_entrant(testbed, floor, 1, 1);
  }
  run_rounds(testbed, floors, kHeats * std::max(1, settling_calls(floors.front())), kHeats, random);
  sort_by_time(floors);
  floors.resize(std::min<std::size_t>(floors.size(), kFloorsKept));
  return floors;
}

std::vector<BenchedPiece> piece_times(Testbed& testbed, const Built& plan, const Workload& workload,
                                      const BenchResult& result) {
  if (plan.pieces.empty()) return {};
  std::vector<std::vector<double>> steps_ns(workload.steps().size());
  for (int run = 0; run < std::clamp(result.iterations / 8, 3, kBenchRounds); ++run) {
    for (std::size_t step = 0; const double time_ns : testbed.time_steps(plan))
      steps_ns[step++].push_back(time_ns);
  }
  std::vector<BenchedPiece> pieces;
  for (const UnitUse& use : workload.units_at(result.sizes)) {
    const auto calls = static_cast<int>(use.steps.size());
    double total = 0;
    for (const std::size_t step : use.steps) total += tuner::median(steps_ns[step]);
    pieces.push_back(
        {use.unit->info().identifier, calls, total / calls, use.unit->whole().work(use.sizes).product_flops});
  }
  return pieces;
}

}  // namespace

BenchResult bench(const Workload& workload, const Settings& settings, const BenchOptions& options) {
  if (options.configs.empty() || options.iterations.value_or(1) < 1 || options.prerun_calls < 0) {
    bad_input("a benchmark takes at least one config and one iteration");
  }
  workload.require_whole();
  const Op& op = workload.whole();
  const bool is_unit = !workload.is_cut();
  if (!is_unit && settings.cache == CacheMode::Cold)
    bad_input("a model is timed as it runs, so it takes no --cache cold");
  Builder builder(op, settings);
  require_runnable(builder.target());
  const SymbolValues sizes = workload.choose_sizes(options.dims);
  require_memory_to_check(op.signature(), sizes);

  const WaitingLock quiet_machine = lock_machine(settings);
  const std::vector<ChosenKernel> chosen = ready_kernels(workload, builder, sizes, options.configs);
  const bool with_floor = is_unit && options.with_floor && builder.target().toolchain->traits.has_floor &&
                          !find_compiler().program.empty();
  const Floors built = with_floor ? build_floors(builder, sizes) : Floors{};
  const auto testbed =
      is_unit ? Testbed::with_samples(builder, sizes, options.seed)
              : std::make_unique<Testbed>(builder, sizes, Case{op.sample_inputs(sizes, options.seed)});

  std::vector<Entrant> entrants;
  double slowest_ns = 0;
  for (const ChosenKernel& one : chosen) {
    if (one.threads != builder.settings().threads)
      settings.note(fmt::format("{} was tuned for {} thread(s), and runs on {}", one.origin, one.threads,
                                builder.settings().threads));
    const tuner::Verdict verdict = testbed->verify(one.kernel, Testbed::Rigour::Quick);
    if (!verdict.ok()) {
      fail(ErrorKind::WorkFailed, "{} with {}: {}: {}", op.info().identifier, one.origin,
           tuner::status_name(verdict.status), verdict.message);
    }
    Entrant& entrant = entrants.emplace_back(Entrant{one.kernel, one.origin});
    entrant.estimate_ns = time_entrant(*testbed, entrant, options.prerun_calls, 1);
    slowest_ns = std::max(slowest_ns, entrant.estimate_ns);
  }
  std::mt19937_64 random(options.seed);
  if (built.peak) {
    Entrant& peak = entrants.emplace_back(Entrant{*built.peak, "the peak"});
    peak.estimate_ns = time_entrant(*testbed, peak, 1, 1);
  }
  const std::size_t first_floor = entrants.size();
  if (with_floor)
    std::ranges::move(quickest_floors(*testbed, built.loops, random), std::back_inserter(entrants));

  const Work work = op.work(sizes);
  BenchResult result{builder.target().name,
                     builder.settings().threads,
                     sizes,
                     std::accumulate(work.bytes.begin(), work.bytes.end(), std::int64_t{0}),
                     work.product_flops,
                     options.iterations.value_or(static_cast<int>(
                         std::clamp<double>(kUsualNanoseconds / slowest_ns, 5, kUsualIterations)))};
  run_rounds(*testbed, entrants, result.iterations, kBenchRounds, random);

  const std::span<Entrant> floors = std::span(entrants).subspan(first_floor);
  sort_by_time(floors);
  if (with_floor) {
    result.floor = summarise_rounds(floors.front().rounds_ns);
    result.floor_loop = floors.front().label;
  }
  if (built.peak) result.peak = summarise_rounds(entrants[chosen.size()].rounds_ns);
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const tuner::Interval over_first = tuner::median_interval(paired_ratios(entrants[i], entrants.front()));
    result.configs.push_back(
        {chosen[i].kernel.config, chosen[i].origin, chosen[i].folder, summarise_rounds(entrants[i].rounds_ns),
         paired_ratio(entrants[i], entrants.front()),
         with_floor ? paired_ratio(entrants[i], floors.front()) : 0,
         built.peak ? paired_ratio(entrants[i], entrants[chosen.size()]) : 0, over_first.low, over_first.high,
         piece_times(*testbed, chosen[i].kernel, workload, result)});
  }
  return result;
}

}  // namespace autotune::driver
