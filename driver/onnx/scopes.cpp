#include "driver/onnx/scopes.h"

#include <algorithm>

#include "driver/onnx/needed_nodes.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

Declaration declaration_of(const ValueInfo& value) {
  Declaration declared{value.name, std::string(element_type_name(value.element_type))};
  if (const std::optional<DType> dtype = find_dtype_of_element(value.element_type))
    declared.dtype = dtype_name(*dtype);
  declared.has_rank = value.shape.has_value();
  for (const Dimension& dim : value.shape.value_or(std::vector<Dimension>{}))
    declared.shape.push_back({dim.size.value_or(-1), dim.name});
  return declared;
}

// A size that is not as it was declared is taken to be open.
ValueInfo info_of(const ValueInHand& value) {
  const Declaration& declared = value.declared;
  const std::optional<DType> dtype = parse_dtype(declared.dtype);
  if (!dtype) bad_input("{} has no dtype", quote_name(declared.name));
  std::vector<Dimension> shape(value.shape.size());
  for (std::size_t axis = 0; axis < shape.size() && shape.size() == declared.shape.size(); ++axis) {
    shape[axis].name = declared.shape[axis].name;
    if (declared.shape[axis].size == value.shape[axis]) shape[axis].size = value.shape[axis];
  }
  return {declared.name, true, element_type_of(*dtype), std::move(shape)};
}

// A graph within a node, with names that no other graph has.
struct InnerGraph {
  InnerGraph(const Model& model, std::size_t node, const std::string& attribute)
      : prefix(fmt::format("{}:{}/", node, attribute)) {
    if (node >= model.nodes.size()) bad_input("the model has no graph {}", quote_name(prefix));
    const auto found = model.nodes[node].attributes.find(attribute);
    if (found == model.nodes[node].attributes.end() || !found->second.graph)
      bad_input("the attribute '{}' must be a graph", attribute);
    const std::map<std::string, std::string>& captures = model.nodes[node].captures;
    const Model& original = *found->second.graph;
    std::set<std::string> own;
    for (const ValueInfo& input : original.inputs) own.insert(input.name);
    for (const Node& inner : original.nodes) own.insert(inner.outputs.begin(), inner.outputs.end());
    const auto rename = [&](std::string& name) {
      if (name.empty()) return;
      const bool is_own =
          own.contains(name) || original.initializers.contains(name) || !captures.contains(name);
      name = is_own ? prefix + name : captures.at(name);
    };
    graph = {.inputs = original.inputs, .outputs = original.outputs, .nodes = original.nodes};
    std::ranges::for_each(graph.inputs, rename, &ValueInfo::name);
    std::ranges::for_each(graph.outputs, rename, &ValueInfo::name);
    for (const auto& [name, initializer] : original.initializers)
      graph.initializers[prefix + name] = initializer;
    for (Node& inner : graph.nodes) {
      std::ranges::for_each(inner.inputs, rename);
      std::ranges::for_each(inner.outputs, rename);
      for (auto& [inside, outside] : inner.captures) rename(outside);
    }
  }

  std::string prefix;
  Model graph;
};

void enter_scope(Model& model, const std::string& scope) {
  for (const std::string& part : split_words(scope, "/")) {
    const std::size_t colon = part.find(':');
    const auto node = parse_number<std::int64_t>(std::string_view(part).substr(0, colon));
    InnerGraph inner(model, node.value_or(-1), part.substr(colon + 1));
    std::ranges::move(inner.graph.nodes, std::back_inserter(model.nodes));
    model.initializers.merge(inner.graph.initializers);
    model.outputs = std::move(inner.graph.outputs);
  }
}

}  // namespace

Outline outline_of(const Model& model) {
  Outline outline{.name = model.name,
                  .metadata = model.metadata,
                  .data_locations = {model.data_locations.begin(), model.data_locations.end()}};
  for (const ValueInfo& input : model.inputs)
    (model.initializers.contains(input.name) ? outline.defaults : outline.inputs)
        .push_back(declaration_of(input));
  std::ranges::transform(model.outputs, std::back_inserter(outline.outputs), declaration_of);
  return outline;
}

Subgraph subgraph_of(const Model& model, const std::string& scope, const Node& node,
                     const std::string& attribute) {
  const InnerGraph inner(model, &node - model.nodes.data(), attribute);
  Subgraph subgraph{scope + inner.prefix};
  std::ranges::transform(inner.graph.inputs, std::back_inserter(subgraph.inputs), declaration_of);
  std::ranges::transform(inner.graph.outputs, std::back_inserter(subgraph.outputs), declaration_of);
  return subgraph;
}

Model remaining_model(Model model, const StepRequest& request) {
  enter_scope(model, request.scope);
  std::set<std::string> in_hand, read;
  for (const ValueInHand& value : request.values) in_hand.insert(value.declared.name);
  for (Node& node : model.nodes) {
    for (std::string& name : node.outputs) name += in_hand.contains(name) ? "#again" : "";
  }
  std::erase_if(model.outputs, [&](const ValueInfo& output) { return in_hand.contains(output.name); });
  for (const Node* node : needed_nodes(model))
    std::ranges::move(values_read_by(*node), std::inserter(read, read.end()));
  model.inputs.clear();
  for (const ValueInHand& value : request.values) {
    const std::string& name = value.declared.name;
    if (read.contains(name) || name.starts_with(kOwnValueMark)) model.inputs.push_back(info_of(value));
  }
  return model;
}

}  // namespace autotune::driver::onnx
