#include "tuner/space/share_budget.h"

#include <doctest/doctest.h>

#include <cmath>

namespace autotune::tuner {
namespace {

std::vector<double> shares_of_8(const std::vector<BudgetClaim>& claims) { return share_budget(8, claims); }

TEST_CASE("a budget follows each op's time and its distance from the floor") {
  CHECK(shares_of_8({{3, 2}, {1, 2}}) == std::vector{5.5, 2.5});
  const std::vector<double> by_distance = shares_of_8({{1, 4}, {1, 4.0 / 3}});
  CHECK(by_distance[0] == doctest::Approx(5.5));
  CHECK(by_distance[1] == doctest::Approx(2.5));
  const std::vector<double> at_the_floor = shares_of_8({{5, 0.9}, {1, 4}});
  CHECK(at_the_floor[0] == doctest::Approx(2.5));
}

TEST_CASE("no op is left without a budget") {
  CHECK(shares_of_8({}).empty());
  CHECK(shares_of_8({{0, 0}, {0, 0}}) == std::vector{4.0, 4.0});
  CHECK(shares_of_8({{NAN, NAN}, {1, INFINITY}}) == std::vector{1.0, 7.0});
}

TEST_CASE("a small budget goes to fewer ops, so that each gets a search") {
  CHECK(claims_afforded(10, 100) == 10);
  CHECK(claims_afforded(10, 7) == 7);
  CHECK(claims_afforded(0, 100) == 4);
  CHECK(claims_afforded(1e300, 100) == 100);
  const std::vector<BudgetClaim> claims = {{1, 2}, {0, 2}};
  CHECK(share_budget(2, claims, 0.5) == std::vector{1.5, 0.5});
  CHECK(share_budget(1, claims, 0.5) == std::vector{0.75, 0.25});
  CHECK(share_budget(0, claims, 0.5) == std::vector{0.0, 0.0});
}

}  // namespace
}  // namespace autotune::tuner
