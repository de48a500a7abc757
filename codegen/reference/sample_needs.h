// Works out, from how a graph uses each input, what its sample data should look like.
#pragma once

#include "codegen/graph/graph.h"
#include "codegen/reference/interval.h"

namespace autotune::codegen::reference {

struct SampleNeed {
  Real limits = kAnyNumber;
  bool index = false;      // it picks elements, so it should cover its limits evenly
  bool divisor = false;    // of integers
  bool pole = false;       // a 0 would be divided by, or have its logarithm taken
  double factors = 0;      // this many of its elements are multiplied together
  double addends = 0;      // this many are added up, after nothing but arithmetic
  double scale = 1;        // keeps a matrix product near 1, where activations are not saturated
  int products = 0;        // in the whole graph, if it is the right operand of one
  bool is_weight = false;  // the right operand of a product is made of it
  double truth = 0.5;      // how often a bool is true
};

// One for each input. These are good guesses: the caller checks the indices and divisors that result.
std::vector<SampleNeed> sample_needs(const Graph& graph, const SymbolValues& sizes);

}  // namespace autotune::codegen::reference
