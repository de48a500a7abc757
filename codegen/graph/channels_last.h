// Which values are best kept with dimension 1 innermost, as a convolution makes them.
#pragma once

#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// For each node: whether its elements come, place by place, from memory in that order.
std::vector<bool> find_channels_last(const Graph& graph);

Shape channels_last_strides(const Shape& shape);

}  // namespace autotune::codegen
