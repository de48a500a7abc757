// A callable op: it checks a call's tensors, and hands them to the op's Executable.
#pragma once

#include <autotune/runtime.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/execute/executable.h"
#include "runtime/kernel/bound_tensor.h"
#include "runtime/kernel/parameter.h"
#include "runtime/kernel/symbol_solver.h"
#include "runtime/load/loaded_build.h"

namespace autotune {

// Its methods may be called from any threads at once. After a thread's first call at some sizes, a run at
// those sizes allocates nothing and takes no lock. A wrong argument throws BadInput before anything is
// written.
class Kernel {
 public:
  // `names`, if given, is the op's signature as the caller spells it; equal ops may differ in their names.
  Kernel(const std::shared_ptr<const LoadedBuild>& build, int threads, const Signature* names = nullptr);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;

  const LoadedBuild& build() const { return *build_; }  // as it was opened
  const Device& device() const { return *build_->device; }
  const Signature& signature() const { return signature_; }
  int threads() const { return threads_; }

  const Executable& executable() const { return *executable_; }
  Serving serving() const { return executable_->serving(); }
  bool refresh() const { return executable_->refresh(); }

  // For generated CPU kernels, which load through unaligned types. Call it before any run.
  void accept_unaligned_inputs();

  // The inputs that a call passes, as indices into the signature: all that are neither shipped nor prepared.
  const std::vector<int>& passed_inputs() const { return passed_; }
  std::string inputs_text() const;  // "2 inputs (x, weight)"
  const Parameter& input(std::size_t position) const { return parameters_[passed_[position]]; }
  const Parameter& output(std::size_t index) const { return parameters_[signature_.inputs.size() + index]; }
  // The position in a call of the input that an output overwrites, or -1.
  int overwritten_input(std::size_t output) const;

  // Checks the inputs' types and layouts, and writes the value of each symbol.
  void infer_symbols(std::span<const DLTensor> inputs, const AutotuneRunOptions& options,
                     std::int64_t* symbols) const;
  std::size_t workspace_bytes(std::span<const std::int64_t> symbols) const {
    return executable_->workspace_bytes(symbols.data());
  }

  // Throws WorkFailed if the kernel reports an error.
  void run(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
           const AutotuneRunOptions& options) const;

  // For a caller that has just made the outputs, so that none can overlap. `spares` is as in CheckedCall: the
  // caches are described as if they were dense.
  void run_into_new_outputs(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                            const std::int64_t* spares) const;

  // Throws WorkFailed if a run that has finished on an accelerator reported an error. Waits for nothing.
  void check_finished_runs() const;

  // A borrowed constant's memory must outlive the kernel, and stay as it is.
  enum class Binding : std::uint8_t { Copy, Borrow };
  // `constants` are the passed inputs that are marked constant, in order.
  std::unique_ptr<Kernel> prepare(std::span<const DLTensor> constants, const AutotuneRunOptions& options,
                                  Binding binding = Binding::Copy) const;
  // Those that prepare() bound, in order.
  std::span<const std::shared_ptr<const BoundTensor>> prepared_constants() const {
    return std::span(bound_).subspan(build_->values.size());
  }

 private:
  // It has no executable yet.
  Kernel(std::shared_ptr<const LoadedBuild> build, int threads, Signature signature);

  std::shared_ptr<BoundTensor> bind(int input, const DLTensor& tensor);
  std::optional<std::vector<std::int64_t>> check_bound_inputs(const AutotuneRunOptions& options) const;
  void pack_for(std::span<const std::int64_t> symbols, const AutotuneRunOptions& options) const;
  void gather(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
              const AutotuneRunOptions& options, Frame& frame) const;
  void check_overlap(const Frame& frame) const;
  void check_call(std::span<const DLTensor> inputs, std::span<const DLTensor> outputs,
                  const AutotuneRunOptions& options, Frame& frame) const;

  std::shared_ptr<const LoadedBuild> build_;
  Signature signature_;
  int threads_;
  DLDevice device_id_;
  std::vector<Parameter> parameters_;  // the inputs, then the outputs
  SymbolSolver solver_;
  std::shared_ptr<const Executable> executable_;
  std::vector<int> passed_;
  std::vector<std::shared_ptr<const BoundTensor>> bound_;
  bool accepts_unaligned_inputs_ = false;
};

}  // namespace autotune
