// A whole ONNX model, at any sizes. It runs as steps: ops, and the branches and loops that data decides.
#pragma once

#include <atomic>
#include <span>

#include "runtime/session/step_table.h"

namespace autotune {

// Any threads may run one at once.
class Session {
 public:
  // The model is `bytes` if `path` is empty. Throws BadInput if it cannot be read, or has an op that we lack.
  Session(const std::string& path, std::string_view bytes, const SessionSettings& settings);

  const Outline& outline() const { return source_.outline(); }
  // The outputs of these names, or all of them. Throws BadInput, which names the input.
  std::vector<Array> run(std::span<const std::string> names, Values inputs);
  std::vector<std::shared_ptr<const Kernel>> kernels() { return steps_.kernels(); }

 private:
  void check_inputs(Values& inputs) const;
  void run_graph(const std::string& scope, std::span<const Declaration> outputs, Values& values);
  std::vector<Array> run_subgraph(const Subgraph& graph, std::vector<Array> arguments, Values values);
  std::vector<Array> run_loop(const ControlStep& loop, const Values& values);
  Array stack(const std::vector<Array>& parts, const Declaration& declared);

  ModelSource source_;
  StepTable steps_;
  std::map<std::string_view, const Declaration*> inputs_, outputs_;
  std::shared_ptr<ArrayPool> pool_ = std::make_shared<ArrayPool>();
  std::uint64_t seed_;
  std::atomic<std::uint64_t> draws_ = 0;
};

}  // namespace autotune
