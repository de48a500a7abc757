// How far a symbol may grow before the positions that it counts leave their table.
#pragma once

#include <cstdint>
#include <map>

#include "codegen/graph/graph.h"

namespace autotune::driver::onnx {

// Where the graph looks up positions (0, 1, 2... up to a symbol) in a table: how many rows it needs, and the
// fewest that such a table has.
std::map<Size, std::int64_t> table_limits(const codegen::Graph& graph);

}  // namespace autotune::driver::onnx
