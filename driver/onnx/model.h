// An ONNX model as plain data, with no trace of protobuf.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/tensor.h"

namespace autotune::driver::onnx {

// Elements of under a byte, which lie several to a byte across the whole tensor.
struct PackedCodes {
  int bits = 4;
  bool is_signed = false;
  std::vector<std::int64_t> shape;
};

// A tensor that cannot be read is an error only if the op needs it.
struct StoredTensor {
  mutable std::shared_ptr<const Tensor> tensor;  // null until `load` has given it
  std::function<Tensor()> load;
  std::optional<PackedCodes> codes;  // then the tensor has their bytes

  mutable bool is_narrowed = false;  // the model has it as f32

  const std::shared_ptr<const Tensor>& get() const;  // throws BadInput
};

struct Model;

// One number is held as a list of one.
struct Attribute {
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::optional<std::string> text;
  std::optional<StoredTensor> tensor;
  std::vector<std::string> texts;
  std::string reference;               // within a function: the attribute of its call that this stands for
  std::shared_ptr<const Model> graph;  // a branch, or a loop's body
};

struct Node {
  std::string name;
  std::string domain;  // empty for ONNX's own
  std::string op_type;
  std::vector<std::string> inputs;  // an empty name leaves an optional one out
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> attributes;
  std::string overload;  // which of the functions of that name it calls
  // The values that its graphs read from around them: their names inside, and outside.
  std::map<std::string, std::string> captures;
};

// A number, a name, or neither.
struct Dimension {
  std::optional<std::int64_t> size;
  std::string name;
};

struct ValueInfo {
  std::string name;
  bool is_tensor = true;
  int element_type = 0;  // ONNX's number for it; 0 if it is not declared
  std::optional<std::vector<Dimension>> shape;
};

struct Model {
  std::string name;
  std::int64_t opset = 0;
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  std::map<std::string, ValueInfo> declared;  // the values in between whose types the model gives
  std::map<std::string, StoredTensor> initializers;
  std::vector<Node> nodes;
  std::map<std::string, std::string> metadata;
  std::set<std::string> data_locations;  // of its external data
};

// Throws BadInput for a type that we lack, and names it.
DType dtype_of_element(std::int64_t element_type);
std::optional<DType> find_dtype_of_element(std::int64_t element_type);
int element_type_of(DType dtype);
// Nothing unless it is an integer type of under a byte.
std::optional<PackedCodes> codes_of_element(std::int64_t element_type);
int element_type_named(std::string_view name);
std::string_view element_type_name(std::int64_t element_type);

// External data is read from beside the file at `path`, and refused if there is none. Throws BadInput.
Model load_model(std::string_view bytes, const std::optional<std::string>& path);

}  // namespace autotune::driver::onnx
