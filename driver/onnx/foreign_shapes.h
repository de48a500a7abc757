// The types of what a recurrence of open length or a random dropout gives, since we do not compute those.
// Most exports do not declare these, and the nodes after such an op cannot be read without them.
#pragma once

#include <vector>

#include "driver/onnx/translator.h"

namespace autotune::driver::onnx {

struct ValueType {
  DType dtype = DType::F32;
  Shape shape;
};

// For the node's first outputs; none for an op with no rule here. Throws BadInput.
std::vector<ValueType> foreign_output_types(Translator& translator, const Node& node);

}  // namespace autotune::driver::onnx
