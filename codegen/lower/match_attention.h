// Recognises a stage with nested reductions as an `Attention`.
#pragma once

#include "codegen/lower/program.h"

namespace autotune::codegen {

// Adds values to the stage's IR, and changes nothing else of it.
std::optional<Attention> match_attention(Stage& stage);

}  // namespace autotune::codegen
