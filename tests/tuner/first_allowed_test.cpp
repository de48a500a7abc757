#include "tuner/strategy/first_allowed.h"

#include <numeric>

#include "fake_problem.h"
#include "tuner/space/random.h"

namespace autotune::tuner {
namespace {

std::vector<Knob> alike_knobs(int count, int values) {
  std::vector<Knob> knobs;
  knobs.reserve(count);
  for (int k = 0; k < count; ++k)
    knobs.push_back(counting_knob(std::to_string(k), KnobKind::Variant, values));
  return knobs;
}

TEST_CASE("the default is the first allowed point in order") {
  const std::vector<Knob> knobs = alike_knobs(5, 3);
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<Constraint> constraints;
    std::vector<std::vector<std::size_t>> read;
    for (int c = 0; c < 6; ++c) {
      const std::size_t a = random.below(4), b = a + 1 + random.below(4 - a);
      read.push_back({a, b});
      constraints.emplace_back(
          [a, b, table = random.next()](const Point& p) { return (table >> (3 * p[a] + p[b]) & 1) != 0; });
    }
    const Space space(knobs, constraints);
    std::optional<Point> first = Point(knobs.size());
    while (first && !space.allows(*first)) {
      if (!space.advance(*first)) first.reset();
    }
    CHECK(first_allowed(knobs, constraints, read) == first);
  }
}

TEST_CASE("a default is found although a vast run of points breaks a constraint on every knob") {
  std::vector<std::vector<std::size_t>> read = {std::vector<std::size_t>(9)};
  std::iota(read[0].begin(), read[0].end(), 0);
  const Constraint first_leads = [](const Point& p) {
    return p[0] > std::accumulate(p.begin() + 1, p.end(), 0U) / 8;
  };
  const std::optional<Point> point = first_allowed(alike_knobs(9, 10), {first_leads}, read);
  CHECK(point == Point{1, 0, 0, 0, 0, 0, 0, 0, 0});
}

}  // namespace
}  // namespace autotune::tuner
