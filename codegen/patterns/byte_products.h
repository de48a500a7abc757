// Turns products of quantised operands into what dot instructions compute.
#pragma once

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// Each product of two operands (code - zero point) x scale, whose codes are bytes and whose zero points and
// scales do not change along the sum, becomes a product of u8 by i8, in i32, and terms that correct it. An
// integer result stays the same. A float one is rounded only after the sum.
Graph with_byte_products(const Graph& graph);

// Whether the node is a product of that form.
bool is_byte_product(const Graph& graph, const Node& node);

}  // namespace autotune::codegen
