// Keeps a long concatenation out of any one stage, since a compiler's time grows faster than a function.
#pragma once

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// A Cat of this many parts is stored.
inline constexpr int kMostCatParts = 32;

// The same graph, with each Cat of more parts made a Cat of Cats.
Graph nest_long_cats(const Graph& graph);

}  // namespace autotune::codegen
