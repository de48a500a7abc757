// Random graphs over the whole op set, for any back end's tests.
//
// A recipe is plain data from which the same graph always follows. Every recipe is valid, and smaller numbers
// and shorter lists give simpler graphs, so that a failing one can be shrunk.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "codegen/graph/graph.h"
#include "codegen/reference/samples.h"

namespace autotune::testing {

enum Feature : std::uint32_t {
  kMixedTypes = 1 << 0,
  kStrides = 1 << 1,  // padded, permuted, broadcast and overlapping
  kInto = 1 << 2,
  kSymbols = 1 << 3,
  kMoreOutputs = 1 << 4,
  kSpecialValues = 1 << 5,  // NaN, infinities, zeros and extremes in the inputs
};

struct GraphRecipe {
  std::array<std::int64_t, 4> sizes{};  // that dimensions are drawn from
  std::vector<std::uint32_t> steps;     // each seeds one op
  bool structural = false;  // mostly layout ops, reductions and products, and no op that hides its operand
  std::uint32_t features = 0;
  std::uint32_t seed = 0;  // for all other choices
};

GraphRecipe random_recipe(std::uint64_t seed);
// Recipes that are one step simpler, boldest first.
std::vector<GraphRecipe> simpler_recipes(const GraphRecipe& recipe);

struct RandomGraph {
  std::string json;
  codegen::Graph graph;
  std::vector<SymbolValues> sizes;  // to run it at; the first is the recipe's own
};

RandomGraph make_random_graph(const GraphRecipe& recipe);

// The graph's samples, with special values among them if the recipe asks for that.
std::vector<Tensor> random_inputs(const GraphRecipe& recipe, const codegen::Graph& graph,
                                  const SymbolValues& sizes, codegen::SampleKind kind);

// The same numbers with every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed * 0xd1342543de82ef95) {}

  std::uint64_t next() {
    std::uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
  }
  int below(std::size_t bound) { return static_cast<int>(next() % bound); }
  int between(int low, int high) { return low + below(high - low + 1); }
  bool chance(int percent) { return below(100) < percent; }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  std::vector<int> permutation(int count) {
    std::vector<int> order(count);
    for (int i = 0; i < count; ++i) {
      order[i] = i;
      std::swap(order[i], order[below(i + 1)]);
    }
    return order;
  }

 private:
  std::uint64_t state_;
};

}  // namespace autotune::testing
