// Line primitives on intervals. A kernel takes a line in one order, so these follow it step by step.
#pragma once

#include <span>

#include "codegen/graph/graph.h"
#include "codegen/reference/interval.h"

namespace autotune::codegen::reference {

// One line of the result, of `length` elements, from that line of each operand. `dtype` is the first
// operand's.
Cells compute_line(const Node& node, DType dtype, std::span<const Cells> operands, std::int64_t length,
                   bool exact);

}  // namespace autotune::codegen::reference
