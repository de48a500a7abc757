// A model that is too large for one op, or that has nodes which we cannot compute: it runs as several ops.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/fusion/cut_graph.h"
#include "driver/buckets.h"
#include "driver/onnx/read_onnx.h"
#include "driver/op/op.h"
#include "runtime/model/plan.h"

namespace autotune::driver {

// One piece at one set of its own sizes.
struct PieceUse {
  int piece = 0;
  SymbolValues sizes;
  std::vector<std::size_t> steps;  // that call it so

  Dims dims() const;
};

// As an Op it is the whole graph, whose id and signature it has.
class ModelOp : public Op {
 public:
  // `cut` is of `whole`, which is a graph.
  ModelOp(std::unique_ptr<Op> whole, codegen::CutGraph cut, Coverage coverage);

  const Coverage& coverage() const { return coverage_; }
  // Throws BadInput, with the cause, if nodes were left out.
  void require_whole() const;

  const std::vector<std::unique_ptr<Op>>& pieces() const { return pieces_; }  // the distinct ones
  // In the order in which they run. Their tensors are indices into values().
  const std::vector<PlanStep>& steps() const { return steps_; }
  const std::vector<TensorSpec>& values() const { return values_; }  // as in CutGraph
  // What one run at these sizes calls, in order of first call.
  std::vector<PieceUse> uses_at(const SymbolValues& sizes) const;

  void set_naming(Naming naming) override;
  std::unique_ptr<KernelSource> kernel_source(const Target& target,
                                              const codegen::GeneratorOptions& options) const override;
  std::vector<Tensor> sample_inputs(const SymbolValues& sizes, std::uint64_t seed) const override {
    return whole_->sample_inputs(sizes, seed);
  }
  std::vector<codegen::Expected> expected(const SymbolValues& sizes,
                                          std::span<const Tensor> inputs) const override {
    return whole_->expected(sizes, inputs);
  }
  Work work(const SymbolValues& sizes) const override { return whole_->work(sizes); }
  std::string stored_source() const override;
  const codegen::Graph* graph() const override { return whole_->graph(); }

 private:
  int add_piece(codegen::Graph graph);

  std::unique_ptr<Op> whole_;
  Coverage coverage_;
  std::vector<TensorSpec> values_;
  std::vector<std::unique_ptr<Op>> pieces_;
  std::vector<PlanStep> steps_;
};

// Null for any other op.
inline const ModelOp* as_model(const Op& op) { return dynamic_cast<const ModelOp*>(&op); }

// A ModelOp, or one op if the model is small and whole. Throws BadInput if nothing of it can be tuned.
std::unique_ptr<Op> make_onnx_op(OnnxGraph model);

// Null if the text is not a ModelOp's stored_source(). Throws BadInput if it is a damaged one.
std::unique_ptr<Op> restore_model(std::string_view source,
                                  const std::vector<std::shared_ptr<const Tensor>>& values);

}  // namespace autotune::driver
