// Wrong twins of a graph: each has one of the faults that kernels have, at one node.
#pragma once

#include <string>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::testing {

struct Mutant {
  std::string description;
  codegen::Graph graph;
};

// A dropped term, a swapped index, a zeroed tail and a wrong `scale`, each at the first, a middle and the
// last node that can have it. The graph's sizes must be fixed.
std::vector<Mutant> mutants_of(const codegen::Graph& graph, double scale);

}  // namespace autotune::testing
