#include "driver/onnx/read_onnx.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <exception>
#include <set>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/limits.h"
#include "codegen/graph/names.h"
#include "codegen/graph/size_facts.h"
#include "driver/onnx/translator.h"

namespace autotune::driver {
namespace onnx {
namespace {

using codegen::kDefaultSymbolMax;
using codegen::quote_name;
using codegen::with_context;

constexpr std::int64_t kNewestOpset = 29;

// The nodes that the outputs need, operands first, whatever their order in the file.
std::vector<const Node*> needed_nodes(const Model& model) {
  std::map<std::string_view, const Node*> producer;
  for (const Node& node : model.nodes) {
    for (const std::string& name : node.outputs) {
      if (!name.empty() && !producer.emplace(name, &node).second)
        bad_input("two values are named {}", quote_name(name));
    }
  }
  std::vector<const Node*> order;
  std::map<const Node*, bool> finished;
  std::vector<std::pair<const Node*, std::size_t>> path;
  const auto visit = [&](const std::string& name) {
    const auto found = producer.find(name);
    if (found == producer.end()) return;
    const auto [state, is_new] = finished.try_emplace(found->second, false);
    if (is_new) path.emplace_back(found->second, 0);
    if (!is_new && !state->second) bad_input("the value {} depends on itself", quote_name(name));
  };
  for (const ValueInfo& output : model.outputs) {
    for (visit(output.name); !path.empty();) {
      const Node* node = path.back().first;
      if (const std::size_t next = path.back().second++; next < node->inputs.size()) {
        visit(node->inputs[next]);
      } else {
        finished[node] = true;
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

void refuse_unsupported(const Model& model, const std::vector<const Node*>& nodes) {
  std::set<std::string> lacking;
  for (const Node* node : nodes) {
    if (!is_supported(*node))
      lacking.insert(quote_name(node->domain.empty() ? node->op_type : node->domain + "." + node->op_type));
  }
  std::string list;
  for (const std::string& name : lacking) list += (list.empty() ? "" : ", ") + name;
  if (!lacking.empty()) bad_input("unsupported ONNX op{}: {}", lacking.size() > 1 ? "s" : "", list);
  if (model.opset < 1) bad_input("the model does not say which opset it uses");
  if (model.opset > kNewestOpset)
    bad_input("opset {} is newer than the newest supported, {}", model.opset, kNewestOpset);
}

// A model need not say which of its open sizes are equal, so these are tried in turn.
enum class OpenSizes {
  Symbols,       // one for each name, and one for each size with no name
  AsGiven,       // the sizes of the given inputs
  SharedByAxis,  // as Symbols, but sizes with no name are equal where they broadcast together
};

class ModelReader {
 public:
  ModelReader(const Model& model, const std::map<std::string, Tensor>& given, const Dims& sizes)
      : model_(model), nodes_(needed_nodes(model)), given_(given), sizes_(sizes) {
    refuse_unsupported(model, nodes_);
  }

  codegen::Graph read() {
    const bool has_open_sizes = std::ranges::any_of(model_.inputs, [](const ValueInfo& input) {
      return input.shape && std::ranges::any_of(*input.shape, [](const Dimension& dim) { return !dim.size; });
    });
    std::exception_ptr first_error;
    for (const OpenSizes policy : {OpenSizes::Symbols, OpenSizes::AsGiven, OpenSizes::SharedByAxis}) {
      policy_ = policy;
      try {
        // Once it is known which inputs decide shapes, the graph is built again with them as constants.
        const std::size_t known = constants_.size();
        codegen::Graph graph = build_in_valid_ranges();
        return constants_.size() == known ? graph : build_in_valid_ranges();
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::BadInput || !has_open_sizes) throw;
        if (!first_error) first_error = std::current_exception();
      }
    }
    std::rethrow_exception(first_error);
  }

 private:
  codegen::Graph build_in_valid_ranges() {
    for (;;) {
      if (auto graph = try_build()) return std::move(*graph);
    }
  }

  // A model that takes the first `length` rows of a table of positions is valid only while there are that
  // many. Returns whether this lowers any symbol's range.
  bool learn_maxima(const Translator& translator, std::span<const Symbol> symbols) {
    bool lowered = false;
    for (const auto& [end, limit] : translator.slice_limits()) {
      const std::vector<Symbol> mentioned = codegen::symbols_in({end}, symbols);
      if (mentioned.size() != 1) continue;
      const std::string& name = mentioned[0].name;
      std::int64_t& most = maxima_.try_emplace(name, kDefaultSymbolMax).first->second;
      std::int64_t fitting = most;
      while (fitting > 0 && end.evaluate({{name, fitting}}) > limit) --fitting;
      if (fitting == 0 || fitting == most) continue;
      most = fitting;
      lowered = true;
    }
    return lowered;
  }

  // Nothing if it failed, but narrower ranges may mend that.
  std::optional<codegen::Graph> try_build() {
    codegen::GraphBuilder builder(model_.name);
    Translator translator(model_, builder, [&](const std::string& name) {
      if (given(name)) constants_.insert(name);
      return given(name);
    });
    symbols_.clear();
    for (const ValueInfo& input : model_.inputs) {
      // An initializer is the default of an input with its name.
      if (model_.initializers.contains(input.name) && !given(input.name)) continue;
      with_context([&] { return "input " + quote_name(input.name); },
                   [&] { translator.define(input.name, declare_input(builder, input)); });
    }
    try {
      for (const Node* node : nodes_) translator.translate(*node);
    } catch (const Error&) {
      if (learn_maxima(translator, builder.symbols())) return std::nullopt;
      throw;
    }
    for (const ValueInfo& output : model_.outputs) {
      with_context([&] { return "output " + quote_name(output.name); },
                   [&] {
                     const Value& value = translator.value(output.name);
                     if (output.element_type != 0 && dtype_of(output) != value.dtype()) {
                       bad_input("it is declared as {}, but it is {}", dtype_name(dtype_of(output)),
                                 value.describe());
                     }
                     builder.output(output.name, value);
                   });
    }
    return builder.finish();
  }

  const Tensor* given(const std::string& name) const {
    const auto found = given_.find(name);
    return found == given_.end() ? nullptr : &found->second;
  }

  static DType dtype_of(const ValueInfo& info) {
    if (!info.is_tensor) bad_input("sequences, maps, optionals and sparse tensors are not supported");
    return dtype_of_element(info.element_type);
  }

  Value declare_input(codegen::GraphBuilder& builder, const ValueInfo& input) {
    const DType dtype = dtype_of(input);
    const Tensor* tensor = given(input.name);
    if (!input.shape && !tensor) bad_input("the model does not give its rank; give the input with --input");
    Shape shape = tensor ? Shape(tensor->shape.begin(), tensor->shape.end()) : Shape(input.shape->size());
    const auto fits = [](const Dimension& dim, std::int64_t size) { return dim.size.value_or(size) == size; };
    if (tensor &&
        (tensor->dtype != dtype || (input.shape && !std::ranges::equal(*input.shape, tensor->shape, fits)))) {
      bad_input("the model declares {}{}, but the given tensor is {}{}", dtype_name(dtype),
                declared_shape(input), dtype_name(tensor->dtype), shape_text(shape));
    }
    if (constants_.contains(input.name))
      return builder.embed(input.name, std::make_shared<const Tensor>(*tensor));
    const bool takes_given_sizes = !input.shape || (tensor && policy_ == OpenSizes::AsGiven);
    for (std::size_t axis = 0; axis < shape.size() && !takes_given_sizes; ++axis) {
      const auto& size = (*input.shape)[axis].size;
      shape[axis] = size ? *size : symbol_for(builder, symbol_name(input, axis));
    }
    return builder.input(input.name, dtype, shape);
  }

  static std::string declared_shape(const ValueInfo& input) {
    if (!input.shape) return "";
    std::string text;
    for (const Dimension& dim : *input.shape) {
      text += (text.empty() ? "" : ", ") + (dim.size           ? std::to_string(*dim.size)
                                            : dim.name.empty() ? "?"
                                                               : quote_name(dim.name));
    }
    return "[" + text + "]";
  }

  std::string symbol_name(const ValueInfo& input, std::size_t axis) const {
    const std::string& name = (*input.shape)[axis].name;
    if (!name.empty() && name != "?") return name;
    if (policy_ == OpenSizes::SharedByAxis)
      return fmt::format("size_from_end_{}", input.shape->size() - axis);
    return fmt::format("{}_{}", input.name, axis);
  }

  Size symbol_for(codegen::GraphBuilder& builder, const std::string& name) {
    if (const auto found = symbols_.find(name); found != symbols_.end()) return found->second;
    Symbol symbol{codegen::is_symbol_name(name) ? name : codegen::snake_case_identifier(name), 1,
                  kDefaultSymbolMax};
    while (!codegen::is_symbol_name(symbol.name) ||
           std::ranges::count(builder.symbols(), symbol.name, &Symbol::name) > 0) {
      symbol.name += '_';
    }
    if (maxima_.contains(symbol.name)) symbol.max = maxima_.at(symbol.name);
    if (!read_declared_range(name, symbol)) widen_to_known_sizes(name, symbol);
    return symbols_[name] = builder.symbol(symbol);
  }

  bool read_declared_range(const std::string& name, Symbol& symbol) const {
    const auto entry = model_.metadata.find("autotune.range." + name);
    if (entry == model_.metadata.end()) return false;
    const char *begin = entry->second.data(), *end = begin + entry->second.size();
    const auto low = std::from_chars(begin, end, symbol.min);
    const bool has_colon = low.ec == std::errc() && low.ptr != end && *low.ptr == ':';
    const auto high = std::from_chars(has_colon ? low.ptr + 1 : end, end, symbol.max);
    if (high.ec != std::errc() || high.ptr != end) {
      bad_input("the metadata {} must be MIN:MAX, not {}", quote_name(entry->first),
                quote_name(entry->second));
    }
    return true;
  }

  void widen_to_known_sizes(const std::string& name, Symbol& symbol) const {
    const auto hold = [&](std::int64_t size) {
      if (size < 0 || size > INT64_MAX / 2) return;
      symbol.min = std::min(symbol.min, size);
      if (size > symbol.max) symbol.max = static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(size));
    };
    if (sizes_.contains(symbol.name)) std::ranges::for_each(sizes_.at(symbol.name), hold);
    for (const ValueInfo& input : model_.inputs) {
      const Tensor* tensor = given(input.name);
      if (!tensor || !input.shape || input.shape->size() != tensor->shape.size()) continue;
      for (std::size_t axis = 0; axis < tensor->shape.size(); ++axis) {
        if (!(*input.shape)[axis].size && symbol_name(input, axis) == name) hold(tensor->shape[axis]);
      }
    }
  }

  const Model& model_;
  const std::vector<const Node*> nodes_;
  const std::map<std::string, Tensor>& given_;
  const Dims& sizes_;
  OpenSizes policy_ = OpenSizes::Symbols;
  std::set<std::string> constants_;  // given inputs that decide a shape
  std::map<std::string, Size> symbols_;
  std::map<std::string, std::int64_t> maxima_;  // by symbol, where the model itself sets one
};

}  // namespace
}  // namespace onnx

codegen::Graph translate_model(const onnx::Model& model, const std::map<std::string, Tensor>& given,
                               const Dims& sizes) {
  return onnx::ModelReader(model, given, sizes).read();
}

codegen::Graph read_onnx(std::string_view bytes, std::string_view source_name,
                         const std::optional<std::string>& folder, const std::map<std::string, Tensor>& given,
                         const Dims& sizes) {
  return codegen::with_context([&] { return source_name; },
                               [&] {
                                 const onnx::Model model = onnx::load_model(bytes, folder);
                                 return onnx::ModelReader(model, given, sizes).read();
                               });
}

}  // namespace autotune::driver
