// Input data on which a kernel's answer means something.
#pragma once

#include <cstdint>
#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen {

// Each kind departs from the usual data as far as the dtype, a `range` and the ops' domains allow.
enum class SampleKind {
  Usual,
  Large,
  Small,
  Outliers,  // a few elements are far larger than the rest
  Sparse,    // most are 0
};
inline constexpr SampleKind kSampleKinds[] = {SampleKind::Usual, SampleKind::Large, SampleKind::Small,
                                              SampleKind::Outliers, SampleKind::Sparse};

// One dense tensor in logical shape for each of the graph's inputs; an input that brings its own value gets
// a copy of it. Elements that share an address under the input's strides are equal. Indices are valid and
// integer divisors are not 0, unless a `range` says otherwise. The same seed gives the same data.
std::vector<Tensor> sample_inputs(const Graph& graph, const SymbolValues& sizes, std::uint64_t seed,
                                  SampleKind kind = SampleKind::Usual);

}  // namespace autotune::codegen
