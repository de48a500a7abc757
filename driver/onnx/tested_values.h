// The values of a model that decide a jump, where the last bit of a 16-bit float, or its overflow, matters.
#pragma once

#include <set>
#include <string>

#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

// Those that a comparison or a rounding reads, also through ops that only pick elements or change their sign.
std::set<std::string> tested_values(const Model& model);

}  // namespace autotune::driver::onnx
