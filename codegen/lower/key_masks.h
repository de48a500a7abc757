// Which keys a mask hides, worked out from the values of a score alone.
#pragma once

#include <map>

#include "codegen/lower/ir.h"

namespace autotune::codegen {

// The part of a softmax's operand that needs no dot product, if that could hide a key.
std::optional<ValueId> mask_of_exponent(Ir& ir, ValueId exponent);
// The same for a weight that has an `exp` among its factors, or that a condition sets to 0.
std::optional<ValueId> mask_of_weight(Ir& ir, ValueId weight);

// For each variable that moves within a block, variables for its least and its greatest value there.
using BlockCorners = std::map<VarId, std::pair<VarId, VarId>>;

struct MaskBound {
  ValueId highest = 0;    // the mask is no greater anywhere in the block
  bool knows_all = true;  // the mask holds no data or arithmetic that this passes over
};

// From the block's corners alone, so a causal mask or a window costs a few instructions for a block.
MaskBound bound_mask(Ir& ir, ValueId mask, const BlockCorners& corners);

}  // namespace autotune::codegen
