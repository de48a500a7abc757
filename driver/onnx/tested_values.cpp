#include "driver/onnx/tested_values.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

namespace autotune::driver::onnx {
namespace {

constexpr std::string_view kTestingOps[] = {
    "IsInf", "Equal", "Less",  "LessOrEqual", "Greater", "GreaterOrEqual", "Sign",
    "Floor", "Ceil",  "Round", "Mod",         "ArgMax",  "ArgMin",         "Hardmax"};
constexpr std::string_view kPickingOps[] = {"Identity", "Cast",    "CastLike",  "Abs",       "Neg",
                                            "Max",      "Min",     "ReduceMax", "ReduceMin", "Reshape",
                                            "Flatten",  "Squeeze", "Unsqueeze", "Transpose", "Expand",
                                            "Slice",    "Split",   "Concat",    "Gather"};

}  // namespace

std::set<std::string> tested_values(const Model& model) {
  std::vector<const Node*> pending;
  std::map<std::string_view, const Node*> pickers;  // by their outputs
  for (const Node& node : model.nodes) {
    if (std::ranges::count(kTestingOps, node.op_type) > 0) pending.push_back(&node);
    if (std::ranges::count(kPickingOps, node.op_type) == 0) continue;
    for (const std::string& output : node.outputs) pickers[output] = &node;
  }
  std::set<std::string> tested;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (const std::string& input : node->inputs) {
      const auto picker = pickers.find(input);
      if (tested.insert(input).second && picker != pickers.end()) pending.push_back(picker->second);
    }
  }
  return tested;
}

}  // namespace autotune::driver::onnx
