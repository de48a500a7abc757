#include "runtime/system/team_limit.h"

#include <doctest/doctest.h>

#include <functional>

namespace autotune {
namespace {

struct Caller {
  // Calls each millisecond, and returns the mean size of the team.
  double run(int milliseconds, int cores, const std::function<float(int team)>& lacking) {
    double sum = 0;
    for (int i = 0; i < milliseconds; ++i, now_ns += 1'000'000) {
      const int team = std::min(cores, limit.at(now_ns));
      sum += team;
      if (team > 1 && limit.wants_poll(now_ns)) limit.note_poll(now_ns, team, lacking(team));
    }
    return sum / milliseconds;
  }

  TeamLimit limit;
  std::int64_t now_ns = 0;
};

TEST_CASE_FIXTURE(Caller, "a team gives up the cores that it lacks, and takes them back") {
  const auto beside = [](int free_cores) {
    return [=](int team) { return static_cast<float>(std::max(0, team - free_cores)); };
  };
  CHECK(run(1000, 2, [](int) { return 0.1f; }) == 2);
  CHECK(run(10'000, 2, beside(1)) < 1.05);
  run(1300, 2, beside(2));
  CHECK(run(1000, 2, beside(2)) == 2);
  CHECK(run(10'000, 16, beside(10)) == doctest::Approx(10).epsilon(0.02));
}

TEST_CASE_FIXTURE(Caller,
                  "a moment without a core costs nothing, and one that lasts a little costs a moment") {
  int polls = 0;
  CHECK(run(1000, 2, [&](int) { return ++polls == 10 ? 1.0f : 0.0f; }) == 2);
  CHECK(run(1000, 2, [&](int) { return ++polls / 2 == 30 ? 1.0f : 0.0f; }) ==
        doctest::Approx(1.98).epsilon(0.005));
}

}  // namespace
}  // namespace autotune
