// A problem with known times, on a simulated machine with its own clock.
#pragma once

#include <doctest/doctest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <set>

#include "tuner/search/search.h"
#include "tuner/space/random.h"

namespace autotune::tuner {

inline Knob counting_knob(std::string name, KnobKind kind, int count, std::uint32_t initial = 0) {
  Knob knob{std::move(name), kind, {}, initial};
  for (int i = 0; i < count; ++i) knob.values.emplace_back(std::int64_t{i});
  return knob;
}

inline std::int64_t value_of(const Config& config, const std::string& name) {
  return std::get<std::int64_t>(config.at(name));
}

// 80 variants of 48 tilings each.
inline Space kernel_like_space() {
  return Space({counting_knob("a", KnobKind::Variant, 4), counting_knob("b", KnobKind::Variant, 5),
                counting_knob("c", KnobKind::Variant, 4), counting_knob("x", KnobKind::Tiling, 8),
                counting_knob("y", KnobKind::Tiling, 6)});
}

// 1 at a=2 b=3 c=1 x=5 y=2, and about 1.9 at the default.
inline double bowl(const Config& config) {
  const auto gap = [&](const char* name, int best) { return std::abs(value_of(config, name) - best); };
  return 1 + 0.1 * gap("a", 2) + 0.08 * gap("b", 3) + 0.15 * gap("c", 1) + 0.05 * gap("x", 5) +
         0.04 * gap("y", 2);
}

struct FakeProblem : Problem {
  explicit FakeProblem(Space space = kernel_like_space()) : knob_space(std::move(space)) {}

  const Space& space() const override { return knob_space; }
  int compile_width() const override { return 2; }
  int final_checks() const override { return checks_of_finalist; }

  std::vector<Build> compile(std::span<const Config> configs, BuildMode mode) override {
    now += compile_seconds * std::ceil(configs.size() / 2.0);
    std::vector<Build> result;
    for (const Config& config : configs) {
      builds.emplace_back(config, mode);
      const bool compiles = fate(config, mode) != Status::Compile;
      result.push_back({compiles ? Verdict{} : Verdict{Status::Compile, "expected ';'"},
                        static_cast<BuildId>(builds.size() - 1),
                        {{"registers", 32}}});
    }
    return result;
  }

  Verdict verify(const Candidate& candidate) override {
    const auto& [built, mode] = builds.at(candidate.build);
    const Point point = *knob_space.point(candidate.config);
    REQUIRE(knob_space.allows(point));
    REQUIRE((mode == BuildMode::Frozen
                 ? built == candidate.config
                 : knob_space.variant_of(*knob_space.point(built)) == knob_space.variant_of(point)));
    now += (mode == BuildMode::Frozen ? checks_of_finalist : 1) *
           (0.003 + call_ns(candidate.config) * drift(now) * 1e-9);
    now += std::exchange(worker_start_seconds, 0);
    if (mode == BuildMode::Shared) tried.push_back(candidate.config);
    const Status status = fate(candidate.config, mode);
    if (status == Status::Ok) verified.emplace(candidate.build, point);
    return {status, ""};
  }

  Timing time(const Candidate& candidate, const TimingRequest& plan) override {
    REQUIRE(verified.contains({candidate.build, *knob_space.point(candidate.config)}));
    if (auto timing = odd_timing(candidate.config)) return *timing;
    Timing timing;
    const double ns = call_ns(candidate.config);
    now += 1e-4 + plan.warmup_calls * ns * drift(now) * 1e-9;
    for (int i = 0; i < plan.samples; ++i) {
      timing.samples_ns.push_back(ns * drift(now) * std::exp(noise * random.normal()));
      now += plan.calls_per_sample * timing.samples_ns.back() * 1e-9;
    }
    return timing;
  }

  SearchOptions options(std::optional<int> trials = std::nullopt) {
    SearchOptions options;
    options.clock = [this] { return now; };
    options.trials = trials;
    if (trials) options.budget_seconds.reset();
    return options;
  }

  Space knob_space;
  std::function<double(const Config&)> call_ns = [](const Config& config) { return 1e6 * bowl(config); };
  std::function<Status(const Config&, BuildMode)> fate = [](const Config&, BuildMode) { return Status::Ok; };
  std::function<std::optional<Timing>(const Config&)> odd_timing = [](const Config&) { return std::nullopt; };
  std::function<double(double)> drift = [](double) { return 1.0; };
  double compile_seconds = 0.15;
  double worker_start_seconds = 0;
  int checks_of_finalist = 1;
  double noise = 0;
  Random random{1};

  double now = 0;
  std::vector<std::pair<Config, BuildMode>> builds;
  std::vector<Config> tried;
  std::set<std::pair<BuildId, Point>> verified;
};

class ScratchFolder {
 public:
  ScratchFolder() : path_((std::filesystem::temp_directory_path() / "autotune-tuner-XXXXXX").string()) {
    REQUIRE(mkdtemp(path_.data()) != nullptr);
  }
  ~ScratchFolder() { std::filesystem::remove_all(path_); }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace autotune::tuner
