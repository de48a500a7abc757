// Fixes the sizes of a symbolic graph.
#pragma once

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// Replaces the symbols that `values` names and keeps the rest. Throws BadInput for an unknown symbol or a
// value outside its range.
Graph specialize(const Graph& graph, const SymbolValues& values);

// Drops the other symbols, and orders these by first use, so that their declarations do not matter.
void keep_used_symbols(Graph& graph);

}  // namespace autotune::codegen
