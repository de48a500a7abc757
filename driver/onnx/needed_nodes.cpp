#include "driver/onnx/needed_nodes.h"

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {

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

}  // namespace autotune::driver::onnx
