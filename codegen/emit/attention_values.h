// What every back end prints alike of an attention stage.
#pragma once

#include "codegen/emit/value_printer.h"
#include "codegen/lower/key_masks.h"

namespace autotune::codegen {

// The bound of the mask within a block, in variables of its own.
struct BlockBound : MaskBound {
  BlockCorners corners;
};
BlockBound bound_block(Ir& ir, const Attention& attention);

// Binds those variables, given `first_row`, `last_row`, `first_key` and `last_key`.
void bind_block(ValuePrinter& print, SourceWriter& out, SizeSpelling& sizes, const Ir& ir,
                const Attention& attention, const BlockCorners& corners);

}  // namespace autotune::codegen
