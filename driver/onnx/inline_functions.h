// Replaces each call of a model's own functions by the function's nodes.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "driver/onnx/model.h"

namespace autotune::driver::onnx {

struct Function {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute, std::less<>> defaults;
  std::vector<Node> nodes;
};

// By domain, name and overload.
using Functions = std::map<std::tuple<std::string, std::string, std::string>, Function>;

// Throws BadInput past the limit of nodes, or of calls within calls.
void inline_functions(Model& model, const Functions& functions);

}  // namespace autotune::driver::onnx
