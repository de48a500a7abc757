// What a file asks for: one op, or a model that is cut into pieces because it is too large for one, or has
// nodes that we cannot compute.
#pragma once

#include "codegen/fusion/cut_graph.h"
#include "driver/core/buckets.h"
#include "driver/onnx/read_onnx.h"
#include "driver/op/op.h"
#include "runtime/store/plan.h"

namespace autotune::driver {

class Workload;

// A unit is what is tuned and verified alone: each piece of a model, or else the op itself. This is one unit
// at one set of its own sizes.
struct UnitUse {
  const Workload* unit = nullptr;
  SymbolValues sizes;
  std::vector<std::size_t> steps;  // that call it so
};

class Workload {
 public:
  explicit Workload(std::unique_ptr<Op> op) : whole_(std::move(op)) {}
  // `cut` is of `whole`, which is a graph.
  Workload(std::unique_ptr<Op> whole, codegen::CutGraph cut, Coverage coverage);

  // All of it as one op, whose id and signature it has.
  const Op& whole() const { return *whole_; }
  const Op::Info& info() const { return whole_->info(); }
  const Signature& signature() const { return whole_->signature(); }
  const Naming& naming() const { return whole_->naming(); }
  void set_naming(Naming naming);
  void rename(const std::string& name) { whole_->rename(name); }
  // As a manifest holds it.
  std::string stored_source() const;

  bool is_cut() const { return !pieces_.empty(); }
  const std::vector<std::unique_ptr<Workload>>& pieces() const { return pieces_; }  // the distinct ones
  // What one run at these sizes calls, in order of first call.
  std::vector<UnitUse> units_at(const SymbolValues& sizes) const;
  // In the order in which they run. Their tensors are indices into values().
  const std::vector<PlanStep>& steps() const { return steps_; }
  const std::vector<TensorSpec>& values() const { return cut_.values; }
  const codegen::CutGraph& cut() const { return cut_; }  // without its pieces

  // Of an op that was read from an ONNX model and that a session can use; else its ids are empty.
  const SessionEntry& session_entry() const { return session_entry_; }
  void set_session_entry(SessionEntry entry);

  const Coverage& coverage() const { return coverage_; }
  bool can_run() const { return coverage_.left_out.empty(); }
  // Throws BadInput, with the cause, unless it can.
  void require_whole() const;

  // The sizes to tune it at, and the one point that `dims` names. They are as for plan_buckets() and
  // choose_sizes(), except that a model's open symbols take usual sizes: its ranges say nothing of how it is
  // used, since nobody runs a batch of 4096 texts of 4096 tokens. Both throw BadInput.
  std::vector<SizeBucket> plan_sizes(const Dims& dims) const;
  SymbolValues choose_sizes(const Dims& dims) const;
  // For defaults that are to serve calls of any sizes, the first of which has these.
  SymbolValues sizes_to_serve(SymbolValues first) const;

 private:
  int add_piece(codegen::Graph graph);

  std::unique_ptr<Op> whole_;
  Coverage coverage_;
  SessionEntry session_entry_;
  codegen::CutGraph cut_;
  std::vector<std::unique_ptr<Workload>> pieces_;
  std::vector<PlanStep> steps_;
};

// It is cut unless the model is small and whole. Throws BadInput if nothing of it can be tuned.
std::unique_ptr<Workload> make_onnx_workload(OnnxGraph model);

// Null if the text is not the stored_source() of a model that was cut. Throws BadInput if it is a damaged
// one.
std::unique_ptr<Workload> restore_model(std::string_view source,
                                        const std::vector<std::shared_ptr<const Tensor>>& values);

}  // namespace autotune::driver
