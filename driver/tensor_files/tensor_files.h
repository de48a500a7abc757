// The .npy and .safetensors formats. A malformed file throws BadInput, naming `origin` and the cause.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/tensor.h"

namespace autotune::driver {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Versions 1 to 3, in either byte order, in C or Fortran order.
Tensor parse_npy(std::string_view bytes, std::string_view origin);
// In the order of their data.
std::vector<NamedTensor> parse_safetensors(std::string_view bytes, std::string_view origin);

// What precedes the tensors' bytes in a file. NumPy has no bf16, so npy_header() refuses it.
std::string npy_header(const Tensor& tensor);
std::string safetensors_header(const std::vector<NamedTensor>& tensors);

// Reads .safetensors, .npy or ONNX's TensorProto, told apart by content. A .npy file gives one tensor with an
// empty name.
std::vector<NamedTensor> read_tensor_file(const std::string& path);

// Writes .npy if the path ends so, which takes one tensor, and otherwise .safetensors. An existing regular
// file is replaced whole or not at all.
void write_tensor_file(const std::string& path, const std::vector<NamedTensor>& tensors);

}  // namespace autotune::driver
