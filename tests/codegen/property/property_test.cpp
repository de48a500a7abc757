// Random graphs, configs, targets and thread counts, each compiled and held against the reference.
// RC_PARAMS sets the seed and the number of graphs: see docs/design/testing.md.
#include <doctest/doctest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ranges>
#include <set>

#include "codegen/reference/compare.h"
#include "codegen/reference/index_map.h"
#include "driver/core/buckets.h"
#include "driver/measure/testbed.h"
#include "driver/toolchain/generator_identity.h"
#include "random_graph.h"
#include "runtime/base/error.h"

namespace autotune::testing {
namespace {

constexpr std::size_t kKnobChoices = 24;

struct Scenario {
  GraphRecipe recipe;
  std::array<std::uint8_t, kKnobChoices> choices{};  // for the knobs in turn; 0 keeps a default
  int target = 0;
  int threads = 1;
  bool frozen = false;
  bool force_unknown = false;
};

const std::vector<std::string>& runnable_targets() {
  static const std::vector<std::string> targets = [] {
    if (const char* only = std::getenv("AUTOTUNE_TEST_TARGET")) return std::vector<std::string>{only};
    std::vector<std::string> names;
    for (const char* name :
         {"cpu", "cpu:x86-64-v3", "cpu:x86-64", "cpu:emulated-avx512", "cpu:tiny-caches"}) {
      try {
        driver::require_runnable(driver::parse_target(name));
        names.emplace_back(name);
      } catch (const Error& error) {
        fmt::print(stderr, "leaving out {}: {}\n", name, error.what());
      }
    }
    return names;
  }();
  return targets;
}

Scenario random_scenario(std::uint64_t seed) {
  Dice dice(seed);
  Scenario scenario{random_recipe(dice.next())};
  for (std::uint8_t& choice : scenario.choices) choice = dice.next();
  if (dice.chance(15)) scenario.choices = {};
  scenario.target = dice.below(runnable_targets().size());
  scenario.threads = dice.pick({1, 2, 2, 3, 7});
  scenario.frozen = dice.chance(40);
  scenario.force_unknown = dice.chance(8);
  return scenario;
}

rc::Seq<Scenario> simpler_scenarios(const Scenario& scenario) {
  std::vector<Scenario> simpler;
  const auto copy = [&]() -> Scenario& { return simpler.emplace_back(scenario); };
  if (scenario.choices != decltype(scenario.choices){}) copy().choices = {};
  if (scenario.target != 0) copy().target = 0;
  if (scenario.threads > 1) copy().threads = 1;
  if (scenario.frozen) copy().frozen = false;
  if (scenario.force_unknown) copy().force_unknown = false;
  for (const GraphRecipe& recipe : simpler_recipes(scenario.recipe)) copy().recipe = recipe;
  for (std::size_t i = 0; i < kKnobChoices; ++i) {
    if (scenario.choices[i] != 0) copy().choices[i] = 0;
  }
  return rc::seq::fromContainer(std::move(simpler));
}

tuner::Config choose_config(const tuner::Space& space, const Scenario& scenario, bool redraw_tiling) {
  tuner::Point point = space.default_point();
  for (std::size_t i = 0; i < point.size(); ++i) {
    const tuner::Knob& knob = space.knobs()[i];
    const int choice = scenario.choices[i % kKnobChoices];
    const bool redraw = redraw_tiling && knob.kind == tuner::KnobKind::Tiling;
    if (choice != 0) point[i] = Dice(choice * 1000 + i * 2 + redraw).below(knob.values.size());
  }
  return space.config(point);
}

// What went wrong, or nothing.
std::string find_fault(const Scenario& scenario, const RandomGraph& random) {
  const auto op = driver::make_graph_op(random.graph);
  driver::Builder builder(*op, {.target = runnable_targets()[scenario.target],
                                .threads = scenario.threads,
                                .force_unknown = scenario.force_unknown,
                                .timeout_seconds = 30});
  const tuner::Space space = builder.space(random.sizes[0]);
  std::vector configs{choose_config(space, scenario, false)};
  // Other tiling knobs cost no compile.
  if (!scenario.frozen) configs.push_back(choose_config(space, scenario, true));
  const auto mode = scenario.frozen ? codegen::TilingMode::Frozen : codegen::TilingMode::Runtime;
  const driver::Library library = builder.build(std::span(configs).first(1), mode)[0];
  if (!library.verdict.ok())
    return fmt::format("{}\nconfig {}", library.verdict.message, tuner::to_text(configs[0]));

  for (const SymbolValues& sizes : random.sizes) {
    const auto case_of = [&](codegen::SampleKind kind) {
      std::vector<Tensor> inputs = random_inputs(scenario.recipe, random.graph, sizes, kind);
      // Few random graphs have bounds so wide that they would be narrowed anyway.
      auto expected =
          codegen::interpret(random.graph, sizes, inputs, {.narrowing = codegen::Narrowing::Always});
      return driver::Case{std::move(inputs), std::move(expected)};
    };
    driver::Testbed testbed(builder, sizes, case_of(codegen::SampleKind::Usual));
    for (const codegen::SampleKind kind : std::span(codegen::kSampleKinds).subspan(1))
      testbed.add_case(case_of(kind));
    for (int kind = 0; kind < testbed.case_count(); ++kind) {
      const auto rigour = kind == 0 ? driver::Testbed::Rigour::Thorough : driver::Testbed::Rigour::Quick;
      for (const tuner::Config& config : configs) {
        const tuner::Verdict verdict = testbed.verify({library.path, config}, rigour, kind);
        if (verdict.ok()) continue;
        return fmt::format("{}: {}\nconfig {}\nsizes {}\nsamples of kind {}", status_name(verdict.status),
                           verdict.message, tuner::to_text(config), driver::sizes_text(sizes), kind);
      }
    }
  }
  return {};
}

// RapidCheck prints the shrunk scenario with this.
[[maybe_unused]] void showValue(const Scenario& scenario, std::ostream& out) {
  out << fmt::format("--target {} --threads {}{}{}{}\n{}", runnable_targets()[scenario.target],
                     scenario.threads, scenario.force_unknown ? " --force-unknown true" : "",
                     scenario.frozen ? ", frozen tiling" : "",
                     scenario.recipe.features & kSpecialValues ? ", special values" : "",
                     make_random_graph(scenario.recipe).json);
}

TEST_CASE("random graphs match the reference") {
  const auto seed = std::stoull(std::string(driver::generator_identity(), 12), nullptr, 16);
  setenv("RC_PARAMS", fmt::format("seed={} max_success=60", seed).c_str(), /*overwrite=*/0);
  const rc::Gen<Scenario> scenarios([](rc::Random random, int) {
    return rc::shrinkable::shrinkRecur(random_scenario(random.next()), &simpler_scenarios);
  });
  CHECK(rc::check([&] {
    const Scenario scenario = *scenarios;
    const std::string fault = find_fault(scenario, make_random_graph(scenario.recipe));
    if (!fault.empty()) RC_FAIL(fault);
  }));
}

bool has_vast_element(const Tensor& tensor) {
  return std::ranges::any_of(std::views::iota(std::int64_t{0}, tensor.count()), [&](std::int64_t i) {
    return std::fabs(codegen::element_value(tensor.dtype, tensor.bytes.data(), i)) > 0x1p31;
  });
}

TEST_CASE("random graphs use every primitive, and their bounds hold the f64 result and little else") {
  std::set<codegen::Primitive> seen;
  double outputs = 0, vague_outputs = 0;
  for (int seed = 0; seed < 600; ++seed) {
    GraphRecipe recipe = random_recipe(seed);
    for (std::int64_t& size : recipe.sizes) size %= 12;
    const RandomGraph random = make_random_graph(recipe);
    INFO(random.json);
    for (const codegen::Node& node : random.graph.nodes) seen.insert(node.op);
    const std::vector<Tensor> inputs =
        random_inputs(recipe, random.graph, random.sizes[0], codegen::SampleKind::Usual);
    for (const codegen::Expected& expected :
         codegen::interpret(random.graph, random.sizes[0], inputs, {.keep_values = true})) {
      ++outputs;
      vague_outputs += codegen::count_vague(codegen::accepted(expected)) * 2 > expected.low.count();
      // f32 rightly overflows, or rounds whole numbers, where f64 does not.
      if (recipe.features & kSpecialValues || has_vast_element(expected.value)) continue;
      const auto strides = codegen::reference::dense_strides(expected.value.shape);
      CHECK(codegen::compare(codegen::accepted(expected), expected.value.bytes.data(), strides).first == "");
    }
  }
  CHECK(seen.size() == static_cast<std::size_t>(codegen::kLastPrimitive) + 1);
  CHECK(vague_outputs / outputs < 0.05);
}

}  // namespace
}  // namespace autotune::testing
