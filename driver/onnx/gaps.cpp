#include "driver/onnx/gaps.h"

#include "driver/onnx/foreign_shapes.h"
#include "driver/onnx/needed_nodes.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

template <typename Step>
void unless_refused(const Step& step) {
  try {
    step();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::BadInput) throw;
  }
}

}  // namespace

std::string Gaps::obstacle(const Node& node) const {
  if (!is_supported(node)) return fmt::format("the op {} is not supported", quote_name(full_op_name(node)));
  for (const std::string& input : values_read_by(node)) {
    if (const auto found = unknown_.find(input); found != unknown_.end()) return found->second;
  }
  return "";
}

void Gaps::leave_out(const Node& node, const std::string& reason) {
  left_out_.push_back({node_name(node), full_op_name(node), reason});
  for (const std::string& input : values_read_by(node)) keep(input);
  stand_in_for_outputs(node);

  // Every node downstream names the first cause, so that they can be listed together.
  std::string cause =
      fmt::format("it follows {} ({}), whose result has no known shape; a model can declare it",
                  quote_name(node_name(node)), full_op_name(node));
  for (const std::string& input : values_read_by(node)) {
    if (unknown_.contains(input)) cause = unknown_.at(input);
  }
  for (const std::string& output : node.outputs) {
    if (!output.empty() && !translator_.is_defined(output)) unknown_[output] = cause;
  }
}

void Gaps::stand_in_for_outputs(const Node& node) {
  std::vector<ValueType> types;
  unless_refused([&] { types = foreign_output_types(translator_, node); });
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    const auto declared = model_.declared.find(name);
    const bool is_declared = declared != model_.declared.end() && declared->second.shape;
    if (name.empty() || translator_.is_defined(name) || (i >= types.size() && !is_declared)) continue;
    unless_refused([&] {
      const ValueType type =
          i < types.size() ? types[i]
                           : ValueType{dtype_of(declared->second), inputs_.symbolic_shape(declared->second)};
      translator_.define(name, builder_.input(name, type.dtype, type.shape));
      foreign_.insert(name);
    });
  }
}

void Gaps::leave_out_input(const std::string& name, const std::string& reason) {
  unknown_[name] = "it depends on " + reason;
}

void Gaps::keep(const std::string& name) {
  if (name.empty() || unknown_.contains(name) || model_.initializers.contains(name)) return;
  const Value& value = translator_.value(name);
  if (!foreign_.contains(name) && kept_.insert(name).second) builder_.output(name, value);
}

Coverage Gaps::coverage(const codegen::Graph& graph) && {
  Coverage coverage{.left_out = std::move(left_out_)};
  for (int input = 0; input < std::ssize(graph.signature.inputs); ++input) {
    if (foreign_.contains(graph.signature.inputs[input].name)) coverage.foreign_inputs.insert(input);
  }
  return coverage;
}

}  // namespace autotune::driver::onnx
