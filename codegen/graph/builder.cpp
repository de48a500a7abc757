// An op's symbols, inputs and outputs. The builder_*.cpp files beside this one hold the ops.
#include "codegen/graph/builder.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "codegen/graph/elements.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/names.h"
#include "codegen/graph/size_facts.h"
#include "codegen/graph/specialize.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::codegen {
namespace {

constexpr std::size_t kMaxUnrelatedSymbols = 512;

void check_value_name(const std::string& name) {
  if (name.size() > kMaxNameBytes) bad_input("the name is longer than the limit of {} bytes", kMaxNameBytes);
}

void check_symbol_count(std::size_t count, std::size_t most) {
  if (count > most) bad_input("there are more symbols than the limit of {}", kMaxSymbols);
}

// `elements(bound)` counts in floating point, where nothing overflows.
template <typename Count>
bool exceeds_byte_limits(DType dtype, const Count& elements) {
  return elements(&Size::lower) * byte_size(dtype) > static_cast<double>(kMaxTensorBytes) ||
         elements(&Size::upper) * byte_size(dtype) > static_cast<double>(kMaxSymbolicTensorBytes);
}

void check_tensor_limits(const Shape& shape, DType dtype) {
  if (shape.size() > kMaxRank) bad_input("rank {} is above the limit of {}", shape.size(), kMaxRank);
  const auto elements = [&](auto bound) {
    double count = 1;
    for (const Size& size : shape) count *= std::max(1.0, static_cast<double>((size.*bound)()));
    return count;
  };
  if (exceeds_byte_limits(dtype, elements)) {
    bad_input(
        "a tensor of {}{} is too large: the limit is 2^40 bytes, or 2^60 at its symbols' greatest values",
        dtype_name(dtype), shape_text(shape));
  }
}

bool is_uniform(const Tensor& tensor) {
  const std::size_t width = byte_size(tensor.dtype);
  return tensor.bytes.size() <= width ||
         std::memcmp(tensor.bytes.data(), tensor.bytes.data() + width, tensor.bytes.size() - width) == 0;
}

}  // namespace

Value Value::named(std::string name) const {
  Value copy = *this;
  copy.name_ = std::move(name);
  return copy;
}

std::string Value::describe() const {
  if (is_number()) {
    if (dtype_ == DType::Bool) return integer_ == 0 ? "false" : "true";
    return "the number " + (is_float(dtype_) ? fmt::format("{}", real_) : integer_.str());
  }
  const std::string type = fmt::format("{}{}", dtype_name(dtype_), shape_text(shape_));
  return name_.empty() ? type : fmt::format("{} ({})", quote_name(name_), type);
}

int resolve_dim(const Value& value, std::int64_t dim) {
  const int rank = std::max(value.rank(), 1);
  if (dim < -rank || dim >= rank) {
    bad_input("dim {} is out of range for {}: it must be from {} to {}", dim, value.describe(), -rank,
              rank - 1);
  }
  return static_cast<int>(dim < 0 ? dim + rank : dim);
}

Size GraphBuilder::symbol(const Symbol& symbol) {
  check_value_name(symbol.name);
  if (!is_symbol_name(symbol.name)) {
    bad_input(
        "a symbol's name is made of ASCII letters, digits and '_', does not start with a digit, and is "
        "neither 'min' nor 'max'");
  }
  if (std::ranges::count(symbols(), symbol.name, &Symbol::name) > 0)
    bad_input("the symbol is declared twice");
  // A reader may yet relate most of them.
  check_symbol_count(symbols().size() + 1, kMaxUnrelatedSymbols);
  if (symbol.min < 0 || symbol.min > symbol.max || symbol.max > kMaxTensorBytes) {
    bad_input("min is {} and max is {}, but 0 <= min <= max <= 2^40 must hold", symbol.min, symbol.max);
  }
  graph_.signature.symbols.push_back(symbol);
  return Size::of(symbol);
}

bool GraphBuilder::always_at_most(const Size& a, const Size& b) const {
  return at_most(a, b, symbols()) == Holds::Always;
}

bool GraphBuilder::fits_in(const Size& a, const Size& b) {
  if (at_most(a, b, symbols()) != Holds::NotAlways) return true;
  unmet_margin_ = b - a;
  return false;
}

bool GraphBuilder::are_equal(const Size& a, const Size& b, bool may_broadcast) const {
  if (a != b) unequal_sizes_ = {a, b, may_broadcast};
  return a == b;
}

void GraphBuilder::check_sizes(const Shape& shape) const {
  for (const Size& size : shape) {
    if (at_most(0, size, symbols()) != Holds::NotAlways) continue;
    bad_input("{} in {} {} negative{}", size.str(), shape_text(shape), size.constant() ? "is" : "can be",
              size.constant() == -1 ? "; a size that varies is a symbol, such as \"N\"" : "");
  }
}

Shape GraphBuilder::checked_strides(const Shape& shape, DType dtype,
                                    const std::optional<Shape>& strides) const {
  check_tensor_limits(shape, dtype);
  if (!strides) return row_major_strides(shape);
  if (strides->size() != shape.size()) {
    bad_input("the strides {} and the shape {} differ in length", shape_text(*strides), shape_text(shape));
  }
  for (const Size& stride : *strides) {
    if (at_most(0, stride, symbols()) == Holds::NotAlways) {
      bad_input("the strides {} must not be negative", shape_text(*strides));
    }
  }
  const auto reach = [&](auto bound) {
    double span = 1;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      span += std::max(0.0, static_cast<double>((shape[i].*bound)()) - 1) *
              static_cast<double>(((*strides)[i].*bound)());
    }
    return span;
  };
  if (exceeds_byte_limits(dtype, reach)) {
    bad_input("the strides {} spread the tensor over more than the limit of 2^40 bytes",
              shape_text(*strides));
  }
  return *strides;
}

Value GraphBuilder::emit(Node node, DType dtype) {
  check_tensor_limits(node.shape, dtype);
  node.dtype = compute_type(dtype);
  node.label = label_;
  Shape shape = node.shape;
  return {nodes_.add(std::move(node)), dtype, std::move(shape)};
}

Value GraphBuilder::input(const std::string& name, DType dtype, const Shape& shape,
                          const InputOptions& options) {
  check_value_name(name);
  auto& inputs = graph_.signature.inputs;
  // A large model has more weights than any caller would pass.
  if (inputs.size() == kMaxNodes)
    bad_input("there are more inputs and weights than the limit of {}", kMaxNodes);
  if (!options.constant && inputs.size() >= kMaxTensors &&
      std::ranges::count(inputs, false, &TensorSpec::constant) == std::ptrdiff_t{kMaxTensors})
    bad_input("there are more inputs than the limit of {}", kMaxTensors);
  if (input_index_.contains(name)) bad_input("two inputs are named {}", quote_name(name));
  check_sizes(shape);
  if (const auto& range = options.range) {
    if (!std::isfinite(range->low) || !std::isfinite(range->high) || range->low > range->high) {
      bad_input("the range [{}, {}] must be finite, with its low end first", range->low, range->high);
    }
    const auto [lowest, highest] = finite_limits(dtype);
    const double low = std::max(range->low, lowest), high = std::min(range->high, highest);
    if (is_float(dtype) ? low > high : std::ceil(low) > high) {
      bad_input("the range [{}, {}] holds no {} value", range->low, range->high, dtype_name(dtype));
    }
  }
  const int index = static_cast<int>(inputs.size());
  inputs.push_back({name, dtype, shape, checked_strides(shape, dtype, options.strides), options.constant});
  graph_.input_data.push_back({.range = options.range});
  input_index_[name] = index;
  const NodeId node = nodes_.add(
      {.op = Primitive::Input, .dtype = compute_type(dtype), .shape = shape, .input = index, .label = name});
  if (compute_type(dtype) != dtype) nodes_.mark_exact(node, dtype);
  return Value(node, dtype, shape).named(name);
}

Value GraphBuilder::embed(const std::string& name, std::shared_ptr<const Tensor> tensor) {
  const Shape shape(tensor->shape.begin(), tensor->shape.end());
  if (element_count(shape) * byte_size(tensor->dtype) != static_cast<std::int64_t>(tensor->bytes.size())) {
    bad_input("{} bytes do not make {}{}", tensor->bytes.size(), dtype_name(tensor->dtype),
              shape_text(shape));
  }
  if (is_uniform(*tensor)) {
    Value number = 0;
    if (tensor->count() > 0)
      number = is_float(tensor->dtype) ? Value(real_at(*tensor, 0)) : integer_at(*tensor, 0);
    return full(shape, number, tensor->dtype).named(name);
  }
  Value value = input(name, tensor->dtype, shape, {.constant = true});
  graph_.input_data.back().value = std::move(tensor);
  return value;
}

void GraphBuilder::check_into(TensorSpec& output, const Value& value, const OutputOptions& options) {
  const auto found = input_index_.find(*options.into);
  if (found == input_index_.end()) {
    std::vector<std::string_view> names;
    names.reserve(input_index_.size());
    for (const auto& [name, index] : input_index_) names.push_back(name);
    bad_input("'into' names {}, which is not an input{}", quote_name(*options.into),
              did_you_mean(*options.into, names));
  }
  const TensorSpec& target = graph_.signature.inputs[found->second];
  const std::string target_text = Value(0, target.dtype, target.shape).named(target.name).describe();
  if (target.dtype != output.dtype || target.shape != output.shape) {
    bad_input("{} cannot go into {}: their {} differ", value.describe(), target_text,
              target.dtype != output.dtype ? "dtypes" : "shapes");
  }
  if (target.constant) bad_input("it cannot go into {}, which is constant", target_text);
  if (options.strides && *options.strides != target.strides) {
    bad_input("it goes into {}, so its strides are {}, not {}", target_text, shape_text(target.strides),
              shape_text(*options.strides));
  }
  if (may_overlap_itself(target.shape, target.strides, symbols())) {
    bad_input("it cannot go into {}, whose strides {} make elements overlap", target_text,
              shape_text(target.strides));
  }
  for (const TensorSpec& other : graph_.signature.outputs) {
    if (other.into != found->second) continue;
    bad_input("both {} and {} go into {}", quote_name(other.name), quote_name(output.name), target_text);
  }
  output.into = found->second;
  output.strides = target.strides;
}

void GraphBuilder::output(const std::string& name, const Value& value, const OutputOptions& options) {
  check_value_name(name);
  if (results_.size() == kMaxTensors) bad_input("there are more outputs than the limit of {}", kMaxTensors);
  if (output_names_.contains(name)) bad_input("two outputs are named {}", quote_name(name));
  const Value result = tensor(value);
  TensorSpec spec{name, result.dtype(), result.shape(),
                  checked_strides(result.shape(), result.dtype(), options.strides)};
  if (options.into) {
    check_into(spec, result, options);
  } else if (options.strides && may_overlap_itself(spec.shape, spec.strides, symbols())) {
    bad_input("the strides {} make elements of {} overlap", shape_text(spec.strides), result.describe());
  }
  // Storing rounds anyway.
  const Node& node = nodes_[result.node_];
  const bool rounds_as_stored = (node.op == Primitive::RoundToF16 && spec.dtype == DType::F16) ||
                                (node.op == Primitive::RoundToBf16 && spec.dtype == DType::BF16);
  results_.push_back(rounds_as_stored ? node.args[0] : result.node_);
  output_names_.insert(name);
  graph_.signature.outputs.push_back(std::move(spec));
}

// Callers' inputs keep their order. Embedded ones follow in order of use, and unused ones go.
void GraphBuilder::settle_inputs() {
  std::vector<TensorSpec> specs;
  std::vector<InputData> data;
  std::vector<int> position(graph_.input_data.size(), -1);
  const auto place = [&](int input) {
    if (position[input] >= 0) return position[input];
    specs.push_back(std::move(graph_.signature.inputs[input]));
    data.push_back(graph_.input_data[input]);
    return position[input] = static_cast<int>(specs.size()) - 1;
  };
  for (int input = 0; input < position.size(); ++input) {
    if (!graph_.input_data[input].value) place(input);
  }
  for (Node& node : graph_.nodes) {
    if (node.op == Primitive::Input) node.input = place(node.input);
  }
  for (TensorSpec& output : graph_.signature.outputs) {
    if (output.into) output.into = place(*output.into);
  }
  graph_.signature.inputs = std::move(specs);
  graph_.input_data = std::move(data);
}

Graph GraphBuilder::finish() {
  if (results_.empty()) bad_input("the graph has no outputs");
  nodes_.move_into(graph_, results_);
  settle_inputs();
  check_symbol_count(symbols().size(), kMaxSymbols);
  keep_used_symbols(graph_);
  return std::move(graph_);
}

}  // namespace autotune::codegen
