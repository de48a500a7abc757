#include "tuner/strategy/strategy.h"

#include <numeric>

#include "fake_problem.h"
#include "runtime/base/error.h"
#include "tuner/recorded/replay.h"
#include "tuner/space/statistics.h"

namespace autotune::tuner {
namespace {

Space cube_space(int knobs, int values, std::vector<Constraint> constraints = {}) {
  std::vector<Knob> list;
  list.reserve(knobs);
  for (int k = 0; k < knobs; ++k)
    list.push_back(counting_knob("k" + std::to_string(k), KnobKind::Variant, values));
  return Space(list, std::move(constraints));
}

// Rough valleys, pairs of knobs that interact, knobs that do nothing, and a corner that fails.
Recording random_landscape(std::uint64_t seed) {
  Random random(seed);
  const Space space = cube_space(6, 4);
  std::vector<double> effects(4 * 4);
  std::vector<double> pairs(2 * 16);
  for (double& effect : effects) effect = 0.3 * random.normal();
  for (double& effect : pairs) effect = 0.1 * random.normal();
  Recording recording;
  Point p(6);
  do {
    const double slowness = effects[p[0]] + effects[4 + p[1]] + effects[8 + p[2]] + effects[12 + p[3]] +
                            pairs[p[0] * 4 + p[1]] + pairs[16 + p[2] * 4 + p[3]];
    const Status status = p[0] + p[4] == 6 ? Status::Crash : Status::Ok;
    recording.trials.push_back(
        {.config = space.config(p), .verdict = {status}, .time_ns = 1e3 * std::exp(slowness)});
  } while (space.advance(p));
  return recording;
}

enum class Start { Cold, Warm, Misled };

double mean_score(ReplayOptions options, Start start = Start::Cold) {
  constexpr int kLandscapes = 8;
  double total = 0;
  for (int seed = 0; seed < kLandscapes; ++seed) {
    const Recording recording = random_landscape(seed);
    // A short, blurred log of the same landscape, or of its mirror image.
    Prior prior{recording.trials};
    Random random(seed);
    random.shuffle(prior.trials);
    prior.trials.resize(150);
    for (Trial& trial : prior.trials)
      trial.time_ns =
          std::pow(trial.time_ns, start == Start::Misled ? -1 : 1) * std::exp(0.1 * random.normal());
    options.priors = {&prior, start == Start::Cold ? 0U : 1U};
    options.seed = seed;
    const RecordedProblem problem(recording);
    total += problem.optimum_ns() / replay(problem, options).history_ns.back();
  }
  return total / kLandscapes;
}

TEST_CASE("the model beats random on random landscapes, with and without noise") {
  const double random_score = mean_score({.strategy = "random", .trials = 50});
  CHECK(mean_score({.trials = 50}) > random_score + 0.1);
  CHECK(mean_score({.trials = 50, .noise = 0.1}) > random_score + 0.05);
  CHECK(mean_score({.strategy = "anneal", .trials = 50}) > random_score);
}

TEST_CASE("the model opens with each structure, drops the slow one, and leaves idle knobs alone") {
  Space space = cube_space(6, 5, {});
  space.set_guide(
      {.openings = {Point(6, 0), {2, 0, 0, 0, 0, 0}, {4, 0, 0, 0, 0, 0}},
       .structural_knobs = {0},
       .knobs_in_use = [](const Point&) { return std::vector{true, true, true, true, true, false}; }});
  const auto strategy = make_strategy("model", space, 1);
  for (int trial = 0; trial < 40; ++trial) {
    const Point point = strategy->propose().value();
    if (trial < 3) CHECK(point == space.guide().openings[trial]);
    if (trial >= 3) CHECK((point[0] == 0 || point[0] == 4));
    CHECK(point[5] == 0);
    strategy->observe(point, (point[0] == 2 ? 200 : 100) + point[1]);
  }
}

TEST_CASE("a good log speeds the search, and a misleading one is soon ignored") {
  CHECK(mean_score({.trials = 10}, Start::Warm) > mean_score({.trials = 10}) + 0.15);
  CHECK(mean_score({.trials = 50}, Start::Misled) > mean_score({.trials = 30}));
}

TEST_CASE("every strategy covers a constrained space exactly once, listed or not") {
  const Constraint rare = [](const Point& p) { return std::accumulate(p.begin(), p.end(), 0U) <= 2; };
  for (const int values : {4, 7}) {
    const Space space = cube_space(6, values, {rare});
    for (const std::string& name : strategy_names()) {
      CAPTURE(name);
      const auto strategy = make_strategy(name, space, 1);
      PointSet seen;
      while (const auto point = strategy->propose()) {
        CHECK(space.allows(*point));
        REQUIRE(seen.insert(*point).second);
        strategy->observe(*point, seen.size() % 5 == 0 ? NAN : 1.0 + (*point)[0]);
      }
      CHECK(seen.size() == 28);
    }
  }
}

TEST_CASE("10^12 points, of which about one in 10^5 is allowed, are searched without a list") {
  std::vector<Constraint> constraints;
  for (std::size_t k = 0; k < 10; k += 2)
    constraints.emplace_back([k](const Point& p) { return (p[k] + p[k + 1]) % 10 == 7; });
  const Space space = cube_space(12, 10, constraints);
  const auto best_of = [&](const std::string& name) {
    const auto strategy = make_strategy(name, space, 0);
    double best = INFINITY;
    for (int trial = 0; trial < 150; ++trial) {
      const Point point = strategy->propose().value();
      REQUIRE(space.allows(point));
      double time = 1;
      for (const std::uint32_t index : point) time += std::abs(index - 3.5) - 0.5;
      strategy->observe(point, time);
      best = std::min(best, time);
    }
    return best;
  };
  CHECK(best_of("model") <= 3);
  CHECK(best_of("random") > 3);
  CHECK(std::isfinite(best_of("anneal")));
  CHECK(std::isfinite(best_of("exhaustive")));
}

TEST_CASE("a space with no knobs has one point, and one that allows nothing is bad input") {
  FakeProblem problem{Space()};
  problem.call_ns = [](const Config&) { return 1e3; };
  CHECK(search(problem, problem.options()).trials == 1);
  problem.knob_space = cube_space(2, 2, {[](const Point&) { return false; }});
  CHECK_THROWS_WITH(search(problem, problem.options()), doctest::Contains("constraints"));
}

TEST_CASE("a config of another space maps to its nearest point") {
  const Space space({{"block", KnobKind::Tiling, {std::int64_t{256}, std::int64_t{16}, std::int64_t{64}}},
                     {"form", KnobKind::Variant, {std::string("rows"), std::string("columns")}, 1},
                     {"stream", KnobKind::Variant, {false, true}}});
  const Config other = {
      {"block", std::int64_t{150}}, {"form", std::string("tiles")}, {"stream", std::int64_t{1}}};
  CHECK(!space.point(other));
  CHECK(space.nearest_point(other) == Point{0, 1, 1});
  CHECK_THROWS_AS(Space({{"k", KnobKind::Tiling, {true, true}}}), Error);
}

TEST_CASE("order statistics") {
  std::vector<double> values(20);
  std::iota(values.begin(), values.end(), 1);
  CHECK(median(values) == 10.5);
  CHECK(median_interval(values).low == 6);  // the sign test's table for 20 values
  CHECK(median_interval(values).high == 15);
  CHECK(median_interval({3, 1, 2}).high == 3);
  CHECK(quantile_ranks(std::vector<double>{5, NAN, 5, 1}) == std::vector<double>{0.5, 0.875, 0.5, 0.125});
}

}  // namespace
}  // namespace autotune::tuner
