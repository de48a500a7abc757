// Reads around the nodes that cannot be translated: what one reads becomes an output of the graph, and what
// it gives becomes an input.
#pragma once

#include <map>
#include <set>
#include <string>

#include "driver/onnx/coverage.h"
#include "driver/onnx/inputs.h"
#include "driver/onnx/translator.h"

namespace autotune::driver::onnx {

class Gaps {
 public:
  Gaps(const Model& model, codegen::GraphBuilder& builder, Translator& translator, InputDeclarer& inputs)
      : model_(model), builder_(builder), translator_(translator), inputs_(inputs) {}

  // Why the node cannot even be tried; empty if it can.
  std::string obstacle(const Node& node) const;
  void leave_out(const Node& node, const std::string& reason);
  void leave_out_input(const std::string& name, const std::string& reason);
  // Makes the value an output, unless it is one or no translated node made it. Throws BadInput if nothing
  // defines it: such a model is malformed, and not just beyond us.
  void keep(const std::string& name);

  // For the graph that the builder has finished.
  Coverage coverage(const codegen::Graph& graph) &&;

 private:
  void stand_in_for_outputs(const Node& node);

  const Model& model_;
  codegen::GraphBuilder& builder_;
  Translator& translator_;
  InputDeclarer& inputs_;
  std::vector<LeftOutNode> left_out_;
  std::set<std::string> foreign_, kept_;
  std::map<std::string, std::string> unknown_;  // why a value has no type
};

}  // namespace autotune::driver::onnx
