#include "driver/onnx/inputs.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "codegen/graph/limits.h"
#include "codegen/graph/names.h"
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
  const bool takes_given_sizes = !input.shape || facts_.policy.takes_given_sizes;
  return builder_.input(input.name, dtype, takes_given_sizes ? shape : symbolic_shape(input));
}

Shape InputDeclarer::symbolic_shape(const ValueInfo& value) {
  Shape shape;
  for (const Dimension& dim : *value.shape)
    shape.push_back(dim.size ? *dim.size : symbol_for(facts_.policy.name_of(value, shape.size())));
  return shape;
}

Size InputDeclarer::symbol_for(const std::string& name) {
  if (const auto found = symbols_.find(name); found != symbols_.end()) return found->second;
  const SizePolicy& policy = facts_.policy;
  if (name == policy.total) {
    const Size cached = symbol_for(policy.cached);
    return cached + (policy.added.empty() ? 1 : symbol_for(policy.added));
  }
  Symbol symbol{codegen::is_symbol_name(name) ? name : codegen::snake_case_identifier(name),
                name == policy.cached ? 0 : 1, codegen::kDefaultSymbolMax};
  while (!codegen::is_symbol_name(symbol.name) ||
         std::ranges::count(builder_.symbols(), symbol.name, &Symbol::name) > 0) {
    symbol.name += '_';
  }
  if (facts_.maxima.contains(symbol.name)) symbol.max = facts_.maxima.at(symbol.name);
  if (!read_declared_range(name, symbol)) widen_to_known_sizes(name, symbol);
  if (facts_.minima.contains(symbol.name)) symbol.min = std::max(symbol.min, facts_.minima.at(symbol.name));
  const Size size = builder_.symbol(symbol);
  return symbols_[name] = size;
}

bool InputDeclarer::read_declared_range(const std::string& name, Symbol& symbol) const {
  const auto entry = model_.metadata.find("autotune.range." + name);
  if (entry == model_.metadata.end()) return false;
  const char *begin = entry->second.data(), *end = begin + entry->second.size();
  const auto low = std::from_chars(begin, end, symbol.min);
  const bool has_colon = low.ec == std::errc() && low.ptr != end && *low.ptr == ':';
  const auto high = std::from_chars(has_colon ? low.ptr + 1 : end, end, symbol.max);
  if (high.ec != std::errc() || high.ptr != end) {
    bad_input("the metadata {} must be MIN:MAX, not {}", quote_name(entry->first), quote_name(entry->second));
  }
  return true;
}

void InputDeclarer::widen_to_known_sizes(const std::string& name, Symbol& symbol) const {
  const auto hold = [&](std::int64_t size) {
    if (size < 0 || size > INT64_MAX / 2) return;
    symbol.min = std::min(symbol.min, size);
    if (size > symbol.max) symbol.max = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(size));
  };
  if (facts_.sizes.contains(symbol.name)) std::ranges::for_each(facts_.sizes.at(symbol.name), hold);
  for (const ValueInfo& input : model_.inputs) {
    const Tensor* tensor = facts_.find_given(input.name);
    if (!tensor || !input.shape || input.shape->size() != tensor->shape.size()) continue;
    for (std::size_t axis = 0; axis < tensor->shape.size(); ++axis) {
      if (!(*input.shape)[axis].size && facts_.policy.name_of(input, axis) == name) hold(tensor->shape[axis]);
    }
  }
}

}  // namespace autotune::driver::onnx
