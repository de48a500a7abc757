#include <cmath>
#include <limits>

#include "codegen/reference/element_types.h"
#include "codegen/reference/index_map.h"
#include "codegen/reference/sample_needs.h"
#include "codegen/reference/samples.h"
#include "random_graph.h"

namespace autotune::testing {
namespace {

std::int64_t random_size(Dice& dice) {
  const int kind = dice.below(100);
  if (kind < 2) return 0;
  if (kind < 8) return 1;
  if (kind < 42) return dice.between(2, 9);
  if (kind < 58) return dice.pick({4, 8, 16, 32, 64, 128});
  if (kind < 82) return dice.between(10, 70);
  if (kind < 94) return dice.between(71, 600);
  return dice.pick({1024, 1025, 4099, 20011, 70001});
}

template <typename T>
T special_value(Dice& dice) {
  if constexpr (std::is_integral_v<T>) {
    return dice.pick<T>({std::numeric_limits<T>::min(), std::numeric_limits<T>::max(), static_cast<T>(-1)});
  } else {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    return static_cast<T>(
        dice.pick<double>({NAN, kInfinity, -kInfinity, 0.0, -0.0, 1,     -1,    0.5,   -2.5, 3,
                           100, -100,      1e-6,       6e4, 1e20, -1e20, 1e-20, 1e-40, 3e38, -3e38}));
  }
}

}  // namespace

GraphRecipe random_recipe(std::uint64_t seed) {
  Dice dice(seed);
  GraphRecipe recipe;
  for (std::int64_t& size : recipe.sizes) size = random_size(dice);
  recipe.steps.resize(dice.chance(85) ? dice.between(1, 7) : dice.between(8, 16));
  for (std::uint32_t& step : recipe.steps) step = dice.next();
  const std::pair<Feature, int> odds[] = {{kMixedTypes, 55}, {kStrides, 45},     {kInto, 30},
                                          {kSymbols, 25},    {kMoreOutputs, 65}, {kSpecialValues, 25}};
  for (const auto& [feature, percent] : odds) recipe.features |= dice.chance(percent) ? feature : 0U;
  recipe.structural = dice.chance(50);
  recipe.seed = dice.next();
  return recipe;
}

std::vector<GraphRecipe> simpler_recipes(const GraphRecipe& recipe) {
  std::vector<GraphRecipe> simpler;
  const auto copy = [&]() -> GraphRecipe& { return simpler.emplace_back(recipe); };
  for (std::size_t count = 1; count < recipe.steps.size(); ++count) copy().steps.resize(count);
  for (std::size_t i = 0; i + 1 < recipe.steps.size(); ++i) {
    std::vector<std::uint32_t>& steps = copy().steps;
    steps.erase(steps.begin() + static_cast<std::ptrdiff_t>(i));
  }
  for (std::uint32_t bit = 1; bit <= recipe.features; bit <<= 1) {
    if (recipe.features & bit) copy().features &= ~bit;
  }
  for (std::size_t i = 0; i < recipe.sizes.size(); ++i) {
    const std::int64_t size = recipe.sizes[i];
    for (const std::int64_t smaller : {std::int64_t{1}, std::int64_t{2}, size / 2, size * 7 / 8}) {
      if (smaller > 0 && smaller < size) copy().sizes[i] = smaller;
    }
  }
  return simpler;
}

std::vector<Tensor> random_inputs(const GraphRecipe& recipe, const codegen::Graph& graph,
                                  const SymbolValues& sizes, codegen::SampleKind kind) {
  namespace reference = codegen::reference;
  std::vector<Tensor> inputs = codegen::sample_inputs(graph, sizes, recipe.seed, kind);
  if (!(recipe.features & kSpecialValues)) return inputs;
  const std::vector<reference::SampleNeed> needs = reference::sample_needs(graph, sizes);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensor& tensor = inputs[i];
    if (tensor.dtype == DType::Bool || needs[i].index || graph.input_data[i].range) continue;
    const reference::IndexMap address(tensor.shape, evaluate(graph.signature.inputs[i].strides, sizes));
    const std::int64_t spacing = 1 + tensor.count() / Dice(recipe.seed + i).pick({1, 3, 20});
    for (std::int64_t position = 0; position < tensor.count(); ++position) {
      Dice dice(Dice(recipe.seed + i).next() + address(position));
      if (dice.below(spacing) != 0) continue;
      reference::with_element_type(tensor.dtype, [&]<typename T>(T) {
        reference::write_element(tensor.bytes.data(), position, special_value<T>(dice));
      });
    }
  }
  return inputs;
}

}  // namespace autotune::testing
