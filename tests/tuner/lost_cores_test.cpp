#include "fake_problem.h"
#include "tuner/log/log.h"

namespace autotune::tuner {
namespace {

// The default runs on two threads, and is twice as fast as the other config while it has its cores.
struct SharedMachine : FakeProblem {
  SharedMachine() : FakeProblem(Space({counting_knob("serial", KnobKind::Variant, 2)})) {
    call_ns = [](const Config& config) { return value_of(config, "serial") ? 2e5 : 1e5; };
    odd_timing = [this](const Config& config) -> std::optional<Timing> {
      if (value_of(config, "serial") || !is_loaded()) return std::nullopt;
      now += 0.024;
      return Timing{.samples_ns = {24e6}, .lost_cores = true};
    };
  }

  std::function<bool()> is_loaded = [] { return true; };
};

TEST_CASE("a search that lost its cores says so, keeps the default, and does not steer the next") {
  const ScratchFolder folder;
  Log log(folder / "search.db");
  const auto search_on = [&](SharedMachine& machine) {
    SearchOptions options = machine.options(2);
    options.log = &log;
    options.subject.key = "op";
    return search(machine, options);
  };
  SharedMachine loaded, idle;
  const SearchResult first = search_on(loaded);
  CHECK(first.lost_cores);
  CHECK(first.top.front().is_default);

  idle.is_loaded = [] { return false; };
  const SearchResult second = search_on(idle);
  CHECK_FALSE(second.lost_cores);
  CHECK(second.resumed == 1);
  CHECK(second.top.front().time_ns == doctest::Approx(1e5));
}

TEST_CASE("a timing that lost its cores for a moment is taken again") {
  SharedMachine machine;
  machine.is_loaded = [calls = 0]() mutable { return ++calls % 2 == 1; };
  const SearchResult result = search(machine, machine.options(2));
  CHECK_FALSE(result.lost_cores);
  CHECK(result.default_ns == doctest::Approx(1e5));
}

}  // namespace
}  // namespace autotune::tuner
