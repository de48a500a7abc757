#include "driver/model/bench_model.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "driver/measure/locks.h"
#include "driver/model/loaded_model.h"
#include "driver/model/model_sizes.h"
#include "driver/stopwatch.h"
#include "runtime/base/error.h"
#include "tuner/statistics.h"

namespace autotune::driver {
namespace {

constexpr double kUsualNanoseconds = 2e9;
constexpr double kFewestRuns = 5;
constexpr double kMostRuns = 1000;
constexpr int kRunsForEachProfile = 4;

struct Entrant {
  std::unique_ptr<LoadedModel> model;
  std::vector<double> runs_ns;
  std::vector<std::vector<double>> steps_ns;  // for each step, its time in each profiled run
};

double time_run(LoadedModel& model) {
  const Stopwatch stopwatch;
  model.run();
  return stopwatch.nanoseconds();
}

void profile_run(Entrant& entrant) {
  Stopwatch stopwatch;
  entrant.model->run([&](std::size_t step) {
    entrant.steps_ns[step].push_back(stopwatch.nanoseconds());
    stopwatch = {};
  });
}

std::vector<BenchedPiece> piece_times(const ModelOp& model, const SymbolValues& sizes,
                                      const Entrant& entrant) {
  std::vector<BenchedPiece> pieces;
  for (const PieceUse& use : model.uses_at(sizes)) {
    const Op& op = *model.pieces()[use.piece];
    const auto calls = static_cast<int>(use.steps.size());
    double total = 0;
    for (const std::size_t step : use.steps) total += tuner::median(entrant.steps_ns[step]);
    pieces.push_back({op.info().identifier, calls, total / calls, op.work(use.sizes).product_flops});
  }
  return pieces;
}

}  // namespace

BenchResult bench_model(const ModelOp& model, const Settings& settings, const BenchOptions& options) {
  model.require_whole();
  if (settings.cache == CacheMode::Cold)
    bad_input("a model is timed as it runs, so it takes no --cache cold");
  const SymbolValues sizes = choose_model_sizes(model, options.dims);
  require_memory_to_check(model.signature(), sizes);
  const WaitingLock quiet_machine = lock_machine(settings);
  const BoundInputs inputs{model.sample_inputs(sizes, options.seed), sizes};
  std::vector<Entrant> entrants;
  double slowest_ns = 0;
  for (const ConfigChoice& choice : options.configs) {
    Entrant& entrant =
        entrants.emplace_back(Entrant{std::make_unique<LoadedModel>(model, settings, choice, inputs)});
    entrant.steps_ns.resize(model.steps().size());
    entrant.model->run();  // which packs the weights
    for (int i = 1; i < options.prerun_calls; ++i) entrant.model->run();
    slowest_ns = std::max(slowest_ns, time_run(*entrant.model));
  }

  const Work work = model.work(sizes);
  const LoadedModel& first = *entrants.front().model;
  BenchResult result{first.target().name,
                     first.threads(),
                     sizes,
                     std::accumulate(work.bytes.begin(), work.bytes.end(), std::int64_t{0}),
                     work.product_flops,
                     options.iterations.value_or(static_cast<int>(
                         std::clamp(kUsualNanoseconds / slowest_ns, kFewestRuns, kMostRuns)))};
  std::vector<std::size_t> order(entrants.size());
  std::iota(order.begin(), order.end(), 0);
  std::mt19937_64 random(options.seed);
  for (int round = 0; round < result.iterations; ++round) {
    std::ranges::shuffle(order, random);
    for (const std::size_t i : order) {
      if (entrants.size() > 1) entrants[i].model->run();  // another's weights are in the caches
      entrants[i].runs_ns.push_back(time_run(*entrants[i].model));
      if (round % kRunsForEachProfile == 0) profile_run(entrants[i]);
    }
  }

  for (const Entrant& entrant : entrants) {
    const tuner::Interval interval = tuner::median_interval(entrant.runs_ns);
    std::vector<double> ratios(entrant.runs_ns.size());
    std::ranges::transform(entrant.runs_ns, entrants.front().runs_ns, ratios.begin(), std::divides());
    result.configs.push_back({.origin = entrant.model->origin(),
                              .time = {tuner::median(entrant.runs_ns), interval.low, interval.high},
                              .over_first = tuner::median(ratios),
                              .pieces = piece_times(model, sizes, entrant)});
  }
  return result;
}

}  // namespace autotune::driver
