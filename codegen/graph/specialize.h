// Fixes the sizes of a symbolic graph.
#pragma once

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// Replaces the symbols that `values` names and keeps the rest. Throws BadInput for an unknown symbol or a
// value outside its range.
Graph specialize(const Graph& graph, const SymbolValues& values);

}  // namespace autotune::codegen
