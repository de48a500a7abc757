// A model as it would have been exported in another dtype.
#pragma once

#include <functional>
#include <string>

#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

// Gives `dtype` to the inputs that `is_chosen` names. Between float types, the weights, constants and casts
// of the type that those inputs had go with them, since ONNX's ops want operands of one type. The outputs'
// types are left to follow.
void retype_model(Model& model, DType dtype, const std::function<bool(const std::string& input)>& is_chosen);

}  // namespace autotune::driver::onnx
