#include "driver/onnx/needed_nodes.h"

#include <deque>

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {

std::vector<std::string> values_read_by(const Node& node) {
  std::vector<std::string> names = node.inputs;
  names.reserve(names.size() + node.captures.size());
  for (const auto& [inside, outside] : node.captures) names.push_back(outside);
  return names;
}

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
  struct Step {
    const Node* node;
    std::vector<std::string> operands;
    std::size_t next = 0;
  };
  std::deque<Step> path;
  const auto visit = [&](const std::string& name) {
    const auto found = producer.find(name);
    if (found == producer.end()) return;
    const auto [state, is_new] = finished.try_emplace(found->second, false);
    if (is_new) path.push_back({found->second, values_read_by(*found->second)});
    if (!is_new && !state->second) bad_input("the value {} depends on itself", quote_name(name));
  };
  for (const ValueInfo& output : model.outputs) {
    for (visit(output.name); !path.empty();) {
      auto& [node, operands, next] = path.back();
      if (next < operands.size()) {
        visit(operands[next++]);
      } else {
        finished[node] = true;
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

}  // namespace autotune::driver::onnx
