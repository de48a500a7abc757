// Where a node's place in its graph changes what a correct kernel may do.
#pragma once

#include <vector>

#include "codegen/graph/graph.h"

namespace autotune::codegen::reference {

inline bool is_short_rounding(Primitive op) {
  return op == Primitive::RoundToF16 || op == Primitive::RoundToBf16;
}

struct Leeway {
  // It divides by a value that no arithmetic has touched, so a zero's sign decides the infinity's.
  bool signed_pole = false;
  // It rounds a softmax for products alone. Blocked attention rounds the powers instead, and divides last.
  bool rounds_early = false;
  // It masks attention's scores, or multiplies by its weights. Blocked attention skips what is hidden.
  bool may_be_skipped = false;
};

// One for each node.
std::vector<Leeway> find_leeway(const Graph& graph);

}  // namespace autotune::codegen::reference
