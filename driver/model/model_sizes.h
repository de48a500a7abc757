// The sizes at which a model is tuned. Its symbols' ranges say nothing of how it is used: nobody runs a batch
// of 4096 texts of 4096 tokens.
#pragma once

#include <vector>

#include "driver/model/model_op.h"

namespace autotune::driver {

// One for each point of `dims`, where a symbol that is left out takes a usual size. Without any: a few usual
// points, from a short single call to a batch. Throws BadInput.
std::vector<SymbolValues> plan_model_sizes(const ModelOp& model, const Dims& dims);

// The one point that `dims` names, completed in the same way. Throws BadInput if it names several.
SymbolValues choose_model_sizes(const ModelOp& model, const Dims& dims);

}  // namespace autotune::driver
