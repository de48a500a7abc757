#include "driver/workload/variations.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/graph/json_fields.h"
#include "codegen/graph/read_json.h"
#include "driver/onnx/read_onnx.h"
#include "driver/onnx/retype.h"
#include "driver/spec/spec_variations.h"
#include "driver/spec/t1.h"
#include "driver/workload/packed_op.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/text/json.h"
#include "runtime/text/quoting.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

// Of sizes, or of the text of expressions.
template <typename Number, typename Next>
std::vector<Number> strides_in(Layout layout, const std::vector<Number>& shape, Number stride, Next next) {
  constexpr int kRowGap = 3;  // odd, so that rows start at every alignment
  std::vector<Number> strides(shape.size());
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t dim = layout == Layout::Transposed ? i : shape.size() - 1 - i;
    strides[dim] = stride;
    stride = next(stride, shape[dim], layout == Layout::Padded && i == 0 ? kRowGap : 0);
  }
  return strides;
}

Shape strides_for(Layout layout, const Shape& shape) {
  return strides_in<Size>(
      layout, shape, layout == Layout::Spaced ? 2 : 1,
      [](const Size& stride, const Size& size, int gap) { return stride * (size + gap); });
}

// The float inputs that a call takes, or with none, those of the first input's dtype.
std::set<std::string> inputs_to_retype(const Workload& op) {
  const std::vector<TensorSpec>& all = op.signature().inputs;
  const std::span specs(all.data(), all.size() - op.info().values.size());
  const bool has_floats = std::ranges::any_of(specs, is_float, &TensorSpec::dtype);
  std::set<std::string> names;
  for (const TensorSpec& spec : specs) {
    if (has_floats ? is_float(spec.dtype) : spec.dtype == specs[0].dtype) names.insert(spec.name);
  }
  return names;
}

std::unique_ptr<Workload> retyped_json(const Workload& original, std::string_view text,
                                       const std::string& path, DType dtype) {
  nlohmann::ordered_json document;
  if (original.whole().graph() != nullptr && !is_packed_op(text)) document = parse_json_text(text, path);
  if (!document.contains("inputs"))
    bad_input("{}: --dtype takes a graph or an ONNX model, with inputs", path);
  const std::set<std::string> chosen = inputs_to_retype(original);
  for (nlohmann::ordered_json& input : document["inputs"]) {
    if (chosen.contains(input["name"].get<std::string>())) input["dtype"] = dtype_name(dtype);
  }
  codegen::Graph graph =
      codegen::read_graph_document(document, fmt::format("{} as {}", path, dtype_name(dtype)));
  graph.name = original.info().name;
  return std::make_unique<Workload>(make_graph_op(std::move(graph)));
}

std::unique_ptr<Workload> retyped_onnx(const Workload& original, std::string_view bytes,
                                       const std::string& path, DType dtype, const GivenInputs& given,
                                       const Dims& dims) {
  std::set<DType> floats;
  for (const TensorSpec& spec : original.signature().inputs) {
    if (is_float(spec.dtype) && is_float(dtype)) floats.insert(spec.dtype);
  }
  std::set<std::string> chosen = inputs_to_retype(original);
  // A language model takes only integers, and it is its weights that are meant.
  for (const TensorSpec& spec : original.signature().inputs) {
    if (!floats.empty() && !is_float(spec.dtype)) chosen.erase(spec.name);
  }
  const auto context = [&] { return fmt::format("{} as {}", path, dtype_name(dtype)); };
  return codegen::with_context(context, [&] {
    onnx::Model model = onnx::load_model(bytes, path == "-" ? std::nullopt : std::optional(path));
    model.name = original.info().name;
    onnx::retype_model(model, chosen, floats, dtype);
    return make_onnx_workload(translate_model(model, given, dims));
  });
}

}  // namespace

std::unique_ptr<Workload> with_input_dtype(const Workload& original, std::string_view bytes,
                                           const std::string& path, DType dtype, const GivenInputs& given,
                                           const Dims& dims) {
  return looks_like_onnx(bytes) ? retyped_onnx(original, bytes, path, dtype, given, dims)
                                : retyped_json(original, bytes, path, dtype);
}

Layout parse_layout(std::string_view name) {
  constexpr std::string_view kNames[] = {"declared", "padded", "transposed", "spaced"};
  const auto* found = std::ranges::find(kNames, name);
  if (found == std::end(kNames)) {
    bad_input("--layout takes declared, padded, transposed or spaced, not {}", quote_name(name));
  }
  return static_cast<Layout>(found - std::begin(kNames));
}

std::string varied_spec(std::string_view text, const std::string& path, std::optional<DType> dtype,
                        Layout layout) {
  nlohmann::ordered_json spec = parse_json_text(text, path);
  if (is_t1_document(spec)) spec = t1_to_spec(spec);
  codegen::with_context([&] { return path; },
                        [&] {
                          if (dtype) retype_spec(spec, *dtype);
                          if (layout == Layout::Declared) return;
                          restride_spec(spec, [&](const std::vector<std::string>& shape) {
                            return strides_in<std::string>(
                                layout, shape, layout == Layout::Spaced ? "2" : "1",
                                [](const std::string& stride, const std::string& size, int gap) {
                                  return fmt::format("{} * (({}) + {})", stride, size, gap);
                                });
                          });
                        });
  return json_text(spec);
}

std::unique_ptr<Workload> with_layout(const Workload& original, Layout layout) {
  if (original.whole().graph() == nullptr)
    bad_input("{}: --layout takes a graph", original.info().identifier);
  codegen::Graph graph = *original.whole().graph();
  if (layout == Layout::Declared) return std::make_unique<Workload>(make_graph_op(std::move(graph)));
  for (std::size_t i = 0; i < graph.input_data.size(); ++i) {
    TensorSpec& input = graph.signature.inputs[i];
    if (!graph.input_data[i].value) input.strides = strides_for(layout, input.shape);
  }
  for (TensorSpec& output : graph.signature.outputs) output.strides = strides_for(layout, output.shape);
  return std::make_unique<Workload>(make_graph_op(std::move(graph)));
}

}  // namespace autotune::driver
