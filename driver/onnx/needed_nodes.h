// Puts a model's nodes in an order in which they can be read.
#pragma once

#include <vector>

#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

// Its inputs, and what its graphs capture.
std::vector<std::string> values_read_by(const Node& node);

// The nodes that the outputs need, operands first, whatever their order in the file. Throws BadInput.
std::vector<const Node*> needed_nodes(const Model& model);

}  // namespace autotune::driver::onnx
