// An argmax takes one pass for the best value and one for its place. Over a long row, the first pass can keep
// each block's best, so that the second reads one block, and threads can share the first.
#pragma once

#include "codegen/graph/graph.h"

namespace autotune::codegen {

Graph search_long_rows_by_block(const Graph& graph);

}  // namespace autotune::codegen
