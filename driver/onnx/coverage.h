// How much of a model a graph computes.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <vector>

namespace autotune::driver {

struct LeftOutNode {
  std::string name;
  std::string op;
  std::string reason;
};

void to_json(nlohmann::ordered_json& json, const LeftOutNode& node);
void from_json(const nlohmann::ordered_json& json, LeftOutNode& node);

struct Coverage {
  int nodes = 0;  // that the model's outputs need
  std::vector<LeftOutNode> left_out;
  std::set<int> foreign_inputs;  // the graph's inputs that those give; what they read is among its outputs
  std::string refusal;           // why the model cannot be read whole; empty if it was
};

}  // namespace autotune::driver
