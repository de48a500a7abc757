// A model as it would have been exported in another dtype.
#pragma once

#include <set>
#include <string>

#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

// Gives `dtype` to the named inputs, and to the weights, constants and casts that have one of `floats`, since
// ONNX's ops want operands of one type. The outputs' types are left to follow.
void retype_model(Model& model, const std::set<std::string>& inputs, const std::set<DType>& floats,
                  DType dtype);

}  // namespace autotune::driver::onnx
