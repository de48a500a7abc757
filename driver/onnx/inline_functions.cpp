#include "driver/onnx/inline_functions.h"

#include <fmt/core.h>

#include <utility>

#include "codegen/graph/limits.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

constexpr int kDeepestCall = 64;

class Inliner {
 public:
  Inliner(const Functions& functions, std::vector<Node>& nodes) : functions_(functions), nodes_(nodes) {}

  void add(Node node, int depth) {
    if (++count_ > codegen::kMaxNodes)
      bad_input("with its functions, there are more nodes than the limit of {}", codegen::kMaxNodes);
    const auto function = functions_.find({node.domain, node.op_type, node.overload});
    if (function == functions_.end()) {
      nodes_.push_back(std::move(node));
    } else if (depth == kDeepestCall) {
      bad_input("the function {} calls itself, or is over {} calls deep", quote_name(node.op_type),
                kDeepestCall);
    } else {
      add_body(function->second, node, depth + 1);
    }
  }

 private:
  void add_body(const Function& function, const Node& call, int depth) {
    const std::string scope = fmt::format("{}#{}/", call.op_type, count_);
    std::map<std::string, std::string> names{{"", ""}};
    for (std::size_t i = 0; i < function.inputs.size(); ++i)
      names[function.inputs[i]] = i < call.inputs.size() ? call.inputs[i] : "";
    const auto outer_name = [&](const std::string& name) {
      return names.contains(name) ? names.at(name) : scope + name;
    };
    for (Node node : function.nodes) {
      if (!node.name.empty()) node.name = scope + node.name;
      for (std::string& name : node.inputs) name = outer_name(name);
      for (std::string& name : node.outputs) name = outer_name(name);
      for (auto& [inside, outside] : node.captures) outside = outer_name(outside);
      for (auto& [name, attribute] : std::exchange(node.attributes, {})) {
        if (attribute.reference.empty()) {
          node.attributes[name] = std::move(attribute);
          continue;
        }
        const auto& given =
            call.attributes.contains(attribute.reference) ? call.attributes : function.defaults;
        if (given.contains(attribute.reference)) node.attributes[name] = given.at(attribute.reference);
      }
      add(std::move(node), depth);
    }
    for (std::size_t i = 0; i < function.outputs.size() && i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      add({.op_type = "Identity", .inputs = {outer_name(function.outputs[i])}, .outputs = {call.outputs[i]}},
          depth);
    }
  }

  const Functions& functions_;
  std::vector<Node>& nodes_;
  std::size_t count_ = 0;
};

}  // namespace

void inline_functions(Model& model, const Functions& functions) {
  std::vector<Node> calls = std::exchange(model.nodes, {});
  Inliner inliner(functions, model.nodes);
  for (Node& node : calls) inliner.add(std::move(node), 0);
}

}  // namespace autotune::driver::onnx
