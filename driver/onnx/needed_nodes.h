// Puts a model's nodes in an order in which they can be read.
#pragma once

#include <vector>

#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

// The nodes that the outputs need, operands first, whatever their order in the file. Throws BadInput.
std::vector<const Node*> needed_nodes(const Model& model);

}  // namespace autotune::driver::onnx
