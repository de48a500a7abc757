#include "driver/check/variations.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "codegen/graph/json_text.h"
#include "codegen/graph/names.h"
#include "codegen/graph/read_json.h"
#include "runtime/base/error.h"

namespace autotune::driver {
namespace {

Shape strides_for(Layout layout, const Shape& shape) {
  constexpr int kRowGap = 3;  // odd, so that rows start at every alignment
  Shape strides(shape.size());
  Size stride = layout == Layout::Spaced ? 2 : 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t dim = layout == Layout::Transposed ? i : shape.size() - 1 - i;
    strides[dim] = stride;
    stride = stride * (shape[dim] + (layout == Layout::Padded && i == 0 ? kRowGap : 0));
  }
  return strides;
}

}  // namespace

std::unique_ptr<Op> with_input_dtype(const Op& original, std::string_view text, const std::string& path,
                                     DType dtype) {
  nlohmann::ordered_json document;
  try {
    if (original.graph() != nullptr) document = codegen::parse_json_text(text, path);
  } catch (const Error&) {
    document = nullptr;  // the op was read, so it is in another format
  }
  if (!document.contains("inputs")) bad_input("{}: --dtype takes a graph in JSON, with inputs", path);

  const std::vector<TensorSpec>& specs = original.signature().inputs;
  const bool has_floats =
      std::ranges::any_of(specs, [](const TensorSpec& spec) { return is_float(spec.dtype); });
  for (std::size_t i = 0; i < document["inputs"].size(); ++i) {
    if (has_floats ? is_float(specs.at(i).dtype) : specs.at(i).dtype == specs[0].dtype) {
      document["inputs"][i]["dtype"] = dtype_name(dtype);
    }
  }
  codegen::Graph graph =
      codegen::read_graph_document(document, fmt::format("{} as {}", path, dtype_name(dtype)));
  graph.name = original.info().name;
  return make_graph_op(std::move(graph));
}

Layout parse_layout(std::string_view name) {
  constexpr std::string_view kNames[] = {"declared", "padded", "transposed", "spaced"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) {
    bad_input("--layout takes declared, padded, transposed or spaced, not {}", codegen::quote_name(name));
  }
  return static_cast<Layout>(found - std::begin(kNames));
}

std::unique_ptr<Op> with_layout(const Op& original, Layout layout) {
  if (original.graph() == nullptr) bad_input("{}: --layout takes a graph", original.info().identifier);
  codegen::Graph graph = *original.graph();
  if (layout == Layout::Declared) return make_graph_op(std::move(graph));
  for (std::size_t i = 0; i < graph.input_data.size(); ++i) {
    TensorSpec& input = graph.signature.inputs[i];
    if (!graph.input_data[i].value) input.strides = strides_for(layout, input.shape);
  }
  for (TensorSpec& output : graph.signature.outputs) output.strides = strides_for(layout, output.shape);
  return make_graph_op(std::move(graph));
}

}  // namespace autotune::driver
