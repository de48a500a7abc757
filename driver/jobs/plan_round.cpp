#include "driver/jobs/plan_round.h"

#include <algorithm>
#include <numeric>

#include "driver/core/buckets.h"
#include "driver/core/stopwatch.h"
#include "driver/measure/locks.h"
#include "driver/results/commit.h"
#include "driver/results/ready_kernels.h"
#include "runtime/base/error.h"
#include "tuner/space/statistics.h"

namespace autotune::driver {
namespace {

constexpr int kFewestPlanRounds = 5;
constexpr int kMostPlanRounds = 41;
constexpr std::size_t kRanksInPlanRound = 3;
constexpr double kClearPlanGain = 0.98;

using Rounds = std::vector<double>;

// By use, and then by plan: the time of a call in each round.
std::vector<std::vector<Rounds>> time_plans(Testbed& testbed, std::span<const Built> plans,
                                            std::span<const UnitUse> uses, double seconds) {
  std::vector times(uses.size(), std::vector<Rounds>(plans.size()));
  const Stopwatch clock;
  for (int round = 0; round < kMostPlanRounds && (round < kFewestPlanRounds || clock.seconds() < seconds);
       ++round) {
    for (std::size_t turn = 0; turn < plans.size(); ++turn) {
      const std::size_t plan = (turn + round) % plans.size();
      const std::vector<double> steps_ns = testbed.time_steps(plans[plan]);
      for (std::size_t use = 0; use < uses.size(); ++use) {
        double total = 0;
        for (const std::size_t step : uses[use].steps) total += steps_ns.at(step);
        times[use][plan].push_back(total / static_cast<double>(uses[use].steps.size()));
      }
    }
  }
  return times;
}

PlanOutcome judge_finalists(std::span<const Rounds> finalists) {
  PlanOutcome outcome;
  const double first_ns = tuner::median(finalists.front());
  double best = kClearPlanGain;
  for (std::size_t i = 0; i < finalists.size(); ++i) {
    std::vector<double> ratios(finalists[i].size());
    std::ranges::transform(finalists[i], finalists.front(), ratios.begin(), std::divides());
    const double ratio = tuner::median(ratios);
    outcome.call_ns.push_back(ratio * first_ns);
    if (ratio < best && tuner::median_interval(ratios).high < 1) best = ratio, outcome.winner = i;
  }
  return outcome;
}

}  // namespace

std::vector<RankedResult> plan_finalists(Builder& builder, const TuneResult& result, bool competes,
                                         const std::optional<RankedResult>& usual) {
  std::vector<RankedResult> finalists = result.top;
  competes &= !result.provisional;
  finalists.resize(std::min(finalists.size(), competes ? kRanksInPlanRound : 1));
  for (RankedResult& finalist : finalists) finalist.library = keep_library(builder, finalist.library);
  if (competes && usual && !std::isnan(result.default_ns) &&
      std::ranges::none_of(finalists, &RankedResult::is_default)) {
    RankedResult& added = finalists.emplace_back(*usual);
    added.time_ns = added.low_ns = added.high_ns = result.default_ns;
  }
  return finalists;
}

TuneResult promote(const Builder& piece, const SymbolValues& sizes, TuneResult result,
                   const RankedResult& winner) {
  const std::size_t ranks = result.top.size();
  std::erase_if(result.top, [&](const RankedResult& ranked) { return ranked.config == winner.config; });
  result.top.insert(result.top.begin(), winner);
  result.top.resize(ranks);
  result.explanation = "Rank 1 is the quickest within whole runs of the model.";
  const SizeBucket bucket = plan_buckets(piece.op().signature(), dims_at(sizes)).back();
  return commit_bucket(piece, bucket, result.top, write_details(result), false);
}

std::vector<PlanOutcome> run_plan_round(const Workload& model, Builder& builder, const SymbolValues& sizes,
                                        std::span<const std::vector<Built>> finalists, double seconds) {
  const std::vector<UnitUse> uses = model.units_at(sizes);
  std::vector<Built> plans;
  for (std::size_t plan = 0; plan < std::ranges::max(finalists, {}, &std::vector<Built>::size).size();
       ++plan) {
    std::vector<Built> pieces;
    for (const std::vector<Built>& own : finalists) pieces.push_back(own[plan < own.size() ? plan : 0]);
    plans.push_back(assemble_plan(model, builder, uses, pieces));
  }
  if (plans.size() < 2) return {};
  try {
    require_memory_to_check(model.signature(), sizes);
    const WaitingLock quiet_machine = lock_machine(builder.settings());
    Testbed testbed(builder, sizes, Case{model.whole().sample_inputs(sizes, 0)});
    for (const Built& plan : plans) {
      if (!testbed.verify(plan, Testbed::Rigour::Quick).ok()) return {};
    }
    const auto times = time_plans(testbed, plans, uses, seconds);
    std::vector<PlanOutcome> outcomes;
    outcomes.reserve(uses.size());
    for (std::size_t use = 0; use < uses.size(); ++use)
      outcomes.push_back(judge_finalists(std::span(times[use]).first(finalists[use].size())));
    return outcomes;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Interrupted) throw;
    return {};  // each piece has passed its own search
  }
}

}  // namespace autotune::driver
