// Input data on which a kernel's answer means something.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// One dense tensor in logical shape for each of the graph's inputs; an input that brings its own value gets
// a copy of it. Elements that share an address under the input's strides are equal. Indices are valid and
// integer divisors are not 0, unless a `range` says otherwise. The same seed gives the same data.
std::vector<Tensor> sample_inputs(const Graph& graph, const SymbolValues& sizes, std::uint64_t seed);

}  // namespace autotune::codegen
