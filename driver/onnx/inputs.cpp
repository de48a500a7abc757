#include "driver/onnx/inputs.h"

#include <algorithm>

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

std::string declared_shape(const ValueInfo& input) {
  if (!input.shape) return "";
  std::string text;
  for (const Dimension& dim : *input.shape) {
    text += (text.empty() ? "" : ", ") + (dim.size           ? std::to_string(*dim.size)
                                          : dim.name.empty() ? "?"
                                                             : quote_name(dim.name));
  }
  return "[" + text + "]";
}

}  // namespace

const Tensor* InputFacts::find_given(const std::string& name) const {
  const auto found = given.find(name);
  return found == given.end() ? nullptr : &found->second;
}

DType dtype_of(const ValueInfo& info) {
  if (!info.is_tensor) bad_input("sequences, maps, optionals and sparse tensors are not supported");
  return dtype_of_element(info.element_type);
}

codegen::Value InputDeclarer::declare(const ValueInfo& input) {
  const DType dtype = dtype_of(input);
  const Tensor* tensor = facts_.find_given(input.name);
  if (!input.shape && !tensor) bad_input("the model does not give its rank; give the input with --input");
  if (!tensor) return builder_.input(input.name, dtype, symbolic_shape(input));

  const Shape shape(tensor->shape.begin(), tensor->shape.end());
  const auto fits = [](const Dimension& dim, std::int64_t size) { return dim.size.value_or(size) == size; };
  if (tensor->dtype != dtype || (input.shape && !std::ranges::equal(*input.shape, tensor->shape, fits))) {
    bad_input("the model declares {}{}, but the given tensor is {}{}", dtype_name(dtype),
              declared_shape(input), dtype_name(tensor->dtype), shape_text(shape));
  }
  if (facts_.constants.contains(input.name))
    return builder_.embed(input.name, std::make_shared<const Tensor>(*tensor));
  return builder_.input(input.name, dtype, input.shape ? symbolic_shape(input) : shape);
}

}  // namespace autotune::driver::onnx
