// An op's graph as inline SVG.
#pragma once

#include <string>

#include "codegen/graph/graph.h"

namespace autotune::driver::report {

// Its primitives, from the inputs down. Constants and broadcasts have no box of their own.
std::string draw_graph(const codegen::Graph& graph);

}  // namespace autotune::driver::report
