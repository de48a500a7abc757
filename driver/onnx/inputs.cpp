#include "driver/onnx/inputs.h"

#include <algorithm>

#include "codegen/graph/elements.h"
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
  const bool is_constant = facts_.constants.contains(input.name);
  if (!is_constant && !facts_.sized.contains(input.name))
    return builder_.input(input.name, dtype, input.shape ? symbolic_shape(input) : shape);
  Decision& decision = decisions_.emplace_back(Decision{input.name});
  const codegen::Value value = is_constant
                                   ? builder_.embed(input.name, std::make_shared<const Tensor>(*tensor))
                                   : declare_sizes(*tensor, facts_.sized.at(input.name), decision);
  decision.pattern = decision.pattern_of(dtype_name(dtype), tensor->shape, std::string(tensor->as_text()));
  return value;
}

// 0, -1 and the 64-bit extremes have meanings of their own in a shape or a slice, so they stay constants.
codegen::Value InputDeclarer::declare_sizes(const Tensor& tensor, bool is_count, Decision& decision) {
  std::vector<codegen::Value> elements;
  for (std::int64_t i = 0; i < tensor.count(); ++i) {
    const std::int64_t given = codegen::integer_at(tensor, i);
    Size size = given;
    if (given >= (is_count ? 0 : 1) && given < INT32_MAX) {
      size = facts_.sizes.size_from_value(decision.carrier(i), given, is_count, builder_);
      builder_.input(decision.carrier(i), DType::I64, {size, 0});
      decision.open.push_back(i);
    }
    elements.push_back(builder_.full({1}, size, tensor.dtype));
  }
  return builder_.reshape(builder_.cat(std::move(elements)), {tensor.shape.begin(), tensor.shape.end()});
}

}  // namespace autotune::driver::onnx
