// Translates a model again and again, until it has learnt enough of the inputs for every node.
#pragma once

#include "driver/onnx/gaps.h"
#include "driver/onnx/read_onnx.h"
#include "driver/onnx/staging.h"

namespace autotune::driver::onnx {

// Its methods throw BadInput.
class ModelReader {
 public:
  ModelReader(const Model& model, const std::map<std::string, Tensor>& given, const Dims& sizes,
              codegen::Expansions expansions = codegen::Expansions::Current);

  void require_known_ops() const;
  OnnxGraph read_whole();
  OnnxGraph read_whole_or_part();
  // As far as the given values allow. The model is that of the graph at `scope`.
  OnnxGraph read_stage(const std::string& scope);

 private:
  OnnxGraph read();
  bool learn_from_refusal(const Node& node, InputFacts& facts, const Translator& translator,
                          const codegen::GraphBuilder& builder) const;
  std::optional<OnnxGraph> try_build(InputFacts& facts);
  void define_inputs(Translator& translator, InputDeclarer& inputs, Gaps& gaps) const;
  void add_outputs(codegen::GraphBuilder& builder, Translator& translator, Gaps& gaps) const;

  const Model& model_;
  const std::vector<const Node*> nodes_;
  const std::map<std::string, Tensor>& given_;
  const Dims& dims_;
  codegen::Expansions expansions_;
  bool leaves_gaps_ = false;
  std::optional<std::string> scope_;  // if it reads a stage
};

}  // namespace autotune::driver::onnx
