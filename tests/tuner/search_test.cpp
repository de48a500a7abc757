#include <algorithm>

#include "fake_problem.h"
#include "runtime/base/error.h"
#include "tuner/log/log.h"
#include "tuner/strategy/strategy.h"

namespace autotune::tuner {
namespace {

FakeProblem line_problem(const std::vector<double>& times) {
  FakeProblem problem(Space({counting_knob("i", KnobKind::Variant, times.size())}));
  problem.call_ns = [times](const Config& config) { return times[value_of(config, "i")]; };
  return problem;
}

std::vector<std::int64_t> ranked_indices(const SearchResult& result) {
  std::vector<std::int64_t> indices;
  indices.reserve(result.top.size());
  for (const Ranked& ranked : result.top) indices.push_back(value_of(ranked.candidate.config, "i"));
  return indices;
}

std::optional<Error> error_of(FakeProblem& problem, const SearchOptions& options) {
  try {
    search(problem, options);
  } catch (const Error& error) {
    return error;
  }
  return std::nullopt;
}

using Indices = std::vector<std::int64_t>;

TEST_CASE("every strategy starts at the default, spends its trials and repeats nothing") {
  for (const std::string& name : strategy_names()) {
    CAPTURE(name);
    FakeProblem problem;
    SearchOptions options = problem.options(60);
    options.strategy = name;
    const SearchResult result = search(problem, options);
    CHECK(result.trials == 60);
    CHECK(!result.exhausted);
    CHECK(problem.tried.front() == problem.space().config(problem.space().default_point()));
    CHECK(std::set(problem.tried.begin(), problem.tried.end()).size() == 60);
    std::set<Point> variants;
    for (const auto& [config, mode] : problem.builds) {
      if (mode == BuildMode::Shared)
        CHECK(variants.insert(problem.space().variant_of(*problem.space().point(config))).second);
    }
    for (const Ranked& ranked : result.top)
      CHECK(problem.builds[ranked.candidate.build].second == BuildMode::Frozen);
  }
}

TEST_CASE("the default budget holds 150 configs and the final round, whatever a call takes") {
  for (const double best_ns : {2e3, 1e5, 2e6, 1e7}) {
    CAPTURE(best_ns);
    double total_slowness = 0;
    for (int seed = 0; seed < 3; ++seed) {
      FakeProblem problem;
      problem.call_ns = [=](const Config& config) { return best_ns * bowl(config); };
      problem.noise = 0.05;
      SearchOptions options = problem.options();
      options.seed = seed;
      const SearchResult result = search(problem, options);
      CHECK(result.trials >= 150);
      CHECK(result.seconds <= 10.2);
      total_slowness += bowl(result.top[0].candidate.config);
    }
    CHECK(total_slowness / 3 < 1.06);
  }
}

TEST_CASE("slow calls, or a slow default, keep to the budget") {
  for (const double others_ns : {1e5, 1e8}) {
    FakeProblem problem;
    const Config fallback = problem.space().config(problem.space().default_point());
    problem.call_ns = [=](const Config& config) {
      return config == fallback ? 4e8 : others_ns * bowl(config);
    };
    const SearchResult result = search(problem, problem.options());
    CHECK(result.seconds < 10.2);
    CHECK(result.trials >= (others_ns < 1e6 ? 150 : 6));
  }
}

TEST_CASE("the budget holds the finalists' verification, however long a call takes") {
  for (const double call_seconds : {0.002, 0.02, 0.1, 0.3}) {
    FakeProblem problem;
    problem.checks_of_finalist = 8;
    problem.call_ns = [&](const Config& config) { return 1e9 * call_seconds * bowl(config) / 1.9; };
    const SearchResult result = search(problem, problem.options());
    INFO(call_seconds);
    CHECK(result.seconds < 10.2);
    CHECK(result.trials > 1);
  }
}

TEST_CASE("a slow first check does not end the search") {
  FakeProblem problem;
  problem.checks_of_finalist = 8;
  problem.worker_start_seconds = 1;
  const SearchResult result = search(problem, problem.options());
  CHECK(result.seconds < 10.2);
  CHECK(result.trials > 100);
}

TEST_CASE("one finalist's stalls do not make another look faster than it ever ran") {
  FakeProblem problem(Space({counting_knob("a", KnobKind::Variant, 2)}));
  problem.call_ns = [](const Config&) { return 1e6; };
  int visits = 0;
  problem.odd_timing = [&](const Config& config) -> std::optional<Timing> {
    if (value_of(config, "a") == 0 || ++visits % 5 > 1) return std::nullopt;
    return Timing{.samples_ns = {1e8}};
  };
  for (const Ranked& ranked : search(problem, problem.options(2)).top) CHECK(ranked.low_ns >= 1e6);
}

TEST_CASE("a budget of nothing still commits the default") {
  FakeProblem problem;
  SearchOptions options = problem.options();
  options.budget_seconds = 0;
  const SearchResult result = search(problem, options);
  CHECK(result.trials == 1);
  CHECK(result.top.at(0).is_default);
}

TEST_CASE("a machine that drifts by 2x changes neither the logged ratios nor the winner") {
  const ScratchFolder folder;
  Log log(folder / "search.db");
  FakeProblem problem;
  problem.drift = [](double now) { return 1.5 + 0.5 * std::sin(now); };
  SearchOptions options = problem.options();
  options.log = &log;
  const SearchResult result = search(problem, options);
  CHECK(bowl(result.top[0].candidate.config) == 1);
  const std::vector<Trial> trials = log.trials("");
  const double scale = trials[0].time_ns / bowl(trials[0].config);
  for (const Trial& trial : trials) {
    if (trial.phase == Phase::Search)
      CHECK(trial.time_ns / bowl(trial.config) == doctest::Approx(scale).epsilon(0.02));
    CHECK(!trial.samples_ns.empty());
    CHECK(trial.resources.at("registers") == 32);
  }
}

TEST_CASE("a clear loser is timed once") {
  FakeProblem problem = line_problem({1e6, 5e6, 1e6});
  int visits = 0;
  problem.odd_timing = [&](const Config& config) {
    visits += value_of(config, "i") == 1;
    return std::nullopt;
  };
  SearchOptions options = problem.options();
  options.topn = 1;
  search(problem, options);
  CHECK(visits == 1);
}

TEST_CASE("the top N") {
  FakeProblem problem = line_problem({3e5, 4e5, 1e5, 2e5});
  SearchOptions options = problem.options();
  const auto ranking = [&](int topn) {
    options.topn = topn;
    const SearchResult result = search(problem, options);
    CHECK(result.default_ns == doctest::Approx(3e5));
    CHECK(result.exhausted);
    return ranked_indices(result);
  };
  CHECK(ranking(1) == Indices{2});
  CHECK(ranking(2) == Indices{2, 3});
  CHECK(ranking(3) == Indices{2, 3, 0});
  CHECK(ranking(0) == Indices{2, 3, 0, 1});
  CHECK(ranking(2'147'483'647) == Indices{2, 3, 0, 1});
}

TEST_CASE("noise alone seldom unseats the default, and a real gain does") {
  int unseated = 0;
  int covered = 0;
  for (int seed = 0; seed < 40; ++seed) {
    for (const double gain : {1.0, 0.9}) {
      FakeProblem problem = line_problem({1e6, 1e6, 1e6, 1e6 * gain, 1e6, 1e6, 1e6, 1e6});
      problem.noise = 0.05;
      problem.random = Random(seed);
      const Ranked first = search(problem, problem.options()).top[0];
      if (gain == 1) unseated += !first.is_default;
      if (gain < 1) CHECK(value_of(first.candidate.config, "i") == 3);
      covered += first.low_ns <= 1e6 * gain && 1e6 * gain <= first.high_ns;
    }
  }
  CHECK(unseated <= 3);
  CHECK(covered >= 68);
}

TEST_CASE("failures are counted by cause and never ranked") {
  FakeProblem problem = line_problem({9e5, 1e5, 1e5, 1e5, 1e5, 1e5, 5e5});
  problem.fate = [](const Config& config, BuildMode) {
    const auto i = value_of(config, "i");
    return i <= 4 ? static_cast<Status>(i) : Status::Ok;
  };
  problem.odd_timing = [](const Config& config) {
    return value_of(config, "i") == 5 ? std::optional(Timing{{}, {NAN}}) : std::nullopt;
  };
  const SearchResult result = search(problem, problem.options());
  CHECK(ranked_indices(result) == Indices{6, 0});
  CHECK(result.trials == 7);
  const FailureCounts& failed = result.failed;
  CHECK(Indices{failed.compile, failed.crash, failed.timeout, failed.wrong} == Indices{1, 2, 1, 1});
}

TEST_CASE("a finalist that fails when rebuilt gives its place to the next") {
  FakeProblem problem = line_problem({9e5, 1e5, 2e5, 3e5, 4e5});
  problem.fate = [](const Config& config, BuildMode mode) {
    return mode == BuildMode::Frozen && value_of(config, "i") == 1 ? Status::Wrong : Status::Ok;
  };
  SearchOptions options = problem.options();
  options.topn = 2;
  const SearchResult result = search(problem, options);
  CHECK(ranked_indices(result) == Indices{2, 3});
  CHECK(result.failed.wrong == 1);
}

TEST_CASE("an incumbent that starts to crash is dropped") {
  FakeProblem problem = line_problem({1e5, 4e5, 2e5, 3e5, 5e5, 6e5});
  int visits = 0;
  problem.odd_timing = [&](const Config& config) {
    return value_of(config, "i") == 0 && ++visits > 5 ? std::optional(Timing{{Status::Crash, "SIGSEGV"}, {}})
                                                      : std::nullopt;
  };
  const SearchResult result = search(problem, problem.options());
  CHECK(ranked_indices(result) == Indices{2, 3, 1, 4, 5});
  CHECK(std::isnan(result.default_ns));
}

TEST_CASE("with no correct config, the error has the counts and the first message") {
  FakeProblem problem = line_problem({1, 1, 1});
  problem.fate = [](const Config&, BuildMode) { return Status::Compile; };
  const auto error = error_of(problem, problem.options());
  REQUIRE(error);
  CHECK(error->kind() == ErrorKind::WorkFailed);
  CHECK(std::string(error->what()).find("3 compile") != std::string::npos);
  CHECK(std::string(error->what()).find("expected ';'") != std::string::npos);
}

TEST_CASE("a variant that does not compile costs one trial") {
  FakeProblem problem;
  problem.fate = [](const Config& config, BuildMode) {
    return value_of(config, "a") == 3 ? Status::Compile : Status::Ok;
  };
  const SearchResult result = search(problem, problem.options(100));
  const auto broken = std::ranges::count_if(
      problem.builds, [](const auto& build) { return value_of(build.first, "a") == 3; });
  CHECK(result.failed.compile <= broken + 1);
}

TEST_CASE("an interrupted search keeps its trials, and the next one resumes") {
  const ScratchFolder folder;
  Log log(folder / "search.db");
  FakeProblem first;
  SearchOptions options = first.options(80);
  options.log = &log;
  options.cancelled = [&] { return first.tried.size() >= 30; };
  // The signal that interrupts the search may kill the worker too.
  first.fate = [&](const Config&, BuildMode) {
    return first.tried.size() >= 30 ? Status::Crash : Status::Ok;
  };
  CHECK(error_of(first, options)->kind() == ErrorKind::Interrupted);
  const std::vector<Trial> kept = log.trials("");
  CHECK(kept.size() >= 28);
  CHECK(std::ranges::all_of(kept, &Trial::ok));
  CHECK(!log.runs("").at(0).finished);

  FakeProblem second;
  second.drift = [](double) { return 2.0; };
  options = second.options(80);
  options.log = &log;
  const SearchResult result = search(second, options);
  CHECK(result.resumed == kept.size());
  CHECK(result.trials == 80);
  CHECK(log.runs("").at(1).finished);
  std::set<Config> searched;
  for (const Trial& trial : log.trials("")) {
    if (trial.phase != Phase::Search) continue;
    CHECK(searched.insert(trial.config).second);
    CHECK(trial.time_ns == doctest::Approx(1e6 * bowl(trial.config)));
  }
  CHECK(searched.size() == 80);
}

TEST_CASE("a search with nothing left to gain stops early") {
  FakeProblem problem;
  SearchOptions options = problem.options();
  options.budget_seconds = 600;
  const SearchResult result = search(problem, options);
  CHECK(result.seconds < 20);
  CHECK(bowl(result.top[0].candidate.config) == 1);
}

TEST_CASE("dear compiles shift the search to tiling knobs") {
  const auto compiles = [](double seconds) {
    FakeProblem problem;
    problem.compile_seconds = seconds;
    search(problem, problem.options(80));
    return problem.builds.size();
  };
  CHECK(compiles(5) < compiles(0));
}

TEST_CASE("a search starts from the winner of the nearest logged shape") {
  const ScratchFolder folder;
  Log log(folder / "search.db");
  const auto tune = [&](double size, int trials, double power) {
    FakeProblem problem;
    problem.call_ns = [=](const Config& config) { return 1e6 * std::pow(bowl(config), power); };
    SearchOptions options = problem.options(trials);
    options.log = &log;
    options.subject = {.key = std::to_string(size), .family = "softmax", .sizes = {size}};
    return search(problem, options).top[0].candidate.config;
  };
  const Config near = tune(1024, 60, 1);
  tune(8, 60, -1);
  CHECK(tune(2048, 2, 1) == near);
}

}  // namespace
}  // namespace autotune::tuner
