// Many f32 models were trained in bf16. Such a weight loses nothing in half the bytes, and is read twice as
// fast.
#pragma once

#include <memory>

#include "runtime/base/tensor.h"

namespace autotune::driver::onnx {

// Null unless it is a large f32 matrix whose every element is exactly a bf16.
std::shared_ptr<const Tensor> as_exact_bf16(const Tensor& tensor);

}  // namespace autotune::driver::onnx
