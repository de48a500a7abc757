#include "driver/onnx/coverage.h"

#include <nlohmann/json.hpp>

namespace autotune::driver {

void to_json(nlohmann::ordered_json& json, const LeftOutNode& node) {
  json = {{"node", node.name}, {"op", node.op}, {"reason", node.reason}};
}

void from_json(const nlohmann::ordered_json& json, LeftOutNode& node) {
  node = {json.at("node"), json.at("op"), json.at("reason")};
}

}  // namespace autotune::driver
