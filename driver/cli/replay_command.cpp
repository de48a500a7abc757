#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/cli/print.h"
#include "driver/cli/recordings.h"
#include "runtime/base/error.h"
#include "tuner/recorded/replay.h"

namespace autotune::cli {
namespace {

constexpr int kReplayedByDefault = 100;

// From each log, the search whose knobs are most like the space's, and of those the last.
std::vector<tuner::Prior> read_warm_starts(const std::vector<std::string>& paths, const tuner::Space& space) {
  std::vector<tuner::Prior> priors;
  for (const std::string& path : paths) {
    std::vector<tuner::Recording> recordings = tuner::read_recordings(path);
    const auto shared_knobs = [&](const tuner::Recording& one) {
      return std::ranges::count_if(
          space.knobs(), [&](const tuner::Knob& knob) { return one.trials[0].config.contains(knob.name); });
    };
    tuner::Recording& closest =
        *std::ranges::max_element(recordings.rbegin(), recordings.rend(), {}, shared_knobs);
    if (shared_knobs(closest) == 0)
      print_note(fmt::format("{} shares no knob with the space, so it is ignored", path));
    priors.push_back({std::move(closest.trials)});
  }
  return priors;
}

void print_replay(const tuner::RecordedProblem& problem, const tuner::ReplayOptions& options,
                  const tuner::ReplayResult& result, const Arguments& arguments) {
  const double best_ns = result.history_ns.back();
  const double score = std::isnan(best_ns) ? 0 : problem.optimum_ns() / best_ns;
  if (!arguments.flag("json")) {
    print_line(
        fmt::format("{}, seed {}: best {} after {} trials ({} failed); the optimum is {}; score {:.3f}",
                    options.strategy, options.seed, time_text(best_ns), result.trials, result.failed,
                    time_text(problem.optimum_ns()), score));
    if (!std::isnan(best_ns)) print_line("  " + tuner::to_text(result.config));
    return;
  }
  nlohmann::ordered_json object = {
      {"trials", result.trials},
      {"best_ns", best_ns},
      {"optimum_ns", problem.optimum_ns()},
      {"config", std::isnan(best_ns) ? nullptr : tuner::config_to_json(result.config)},
      {"score", score},
      {"failed", result.failed},
      {"strategy", options.strategy},
      {"seed", options.seed}};
  // Without --details the output depends on the input and the seed alone.
  if (arguments.flag("details")) {
    object["history_ns"] = result.history_ns;
    object["propose_seconds"] = result.propose_seconds;
  }
  print_json(object);
}

int replay_space(const Arguments& arguments) {
  tuner::ReplayOptions options{.strategy = arguments.text("strategy").value_or("model"),
                               .trials = arguments.integer("trials", 1).value_or(kReplayedByDefault),
                               .seed = arguments.seed(),
                               .noise = arguments.number("noise").value_or(0),
                               .cancelled = interrupted};
  const int repeats = arguments.integer("repeats", 1).value_or(1);
  const tuner::RecordedProblem problem(
      one_recording(tuner::read_recordings(arguments.operands.at(0)), arguments.text("op"), "with --op"));
  const std::vector<tuner::Prior> priors = read_warm_starts(arguments.texts("warm-start"), problem.space());
  if (!priors.empty() && options.strategy != "model") print_note("only the strategy 'model' starts warm");
  options.priors = priors;
  for (int repeat = 0; repeat < repeats; ++repeat, ++options.seed)
    print_replay(problem, options, replay(problem, options), arguments);
  if (std::isnan(problem.optimum_ns()))
    fail(ErrorKind::WorkFailed, "every config in {} failed", arguments.operands[0]);
  return 0;
}

}  // namespace

Command replay_command() {
  return {"replay",
          "Run a strategy on a recorded space, with no device",
          "SPACE",
          1,
          1,
          {{"trials", "N", "distinct configs to try (100)"},
           {"strategy", "NAME", "model (the default), random, exhaustive or anneal"},
           {"seed", "S", "of the strategy and the noise (0)"},
           {"warm-start", "LOG", "start from another search's results; may be given up to three times"},
           {"noise", "SHARE", "blur each time that the strategy sees: 0.1 is about 10%"},
           {"repeats", "N", "run N times, with seeds from S up"},
           {"details", "", "with --json, add the best time after each trial, and the strategy's own time"},
           kRecordedOpOption},
          replay_space};
}

}  // namespace autotune::cli
