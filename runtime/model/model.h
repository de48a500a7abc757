// Runs a model's ops one after another, as its plan says.
#pragma once

#include <autotune/runtime.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "runtime/kernel/kernel.h"
#include "runtime/model/plan.h"

namespace autotune {

// Each step is a Kernel that has its weights bound, and so packs them once. Like a Kernel, it may be called
// from any threads at once.
class Model {
 public:
  // `ops` are those that the steps name. `values` are the addresses of the signature's last inputs, which
  // ship with the model; their memory must outlive it. Throws WorkFailed if the plan does not fit the ops.
  Model(const Plan& plan, const Signature& signature, std::span<const std::shared_ptr<const Program>> ops,
        std::span<void* const> values, int threads);

  // What a run needs for its temporaries.
  std::size_t buffer_bytes(const std::int64_t* symbols) const;
  // The same, with the workspace of the step that needs most.
  std::size_t workspace_bytes(const std::int64_t* symbols) const;

  using AfterStep = std::function<void(std::size_t step)>;

  // `args` are the addresses of all inputs and outputs, which the caller has checked. `buffers` has
  // buffer_bytes(); if it is the workspace of `options`, the steps share the rest of that.
  void run(void* const* args, const std::int64_t* symbols, void* buffers, const AutotuneRunOptions& options,
           const AfterStep& after_step = {}) const;

  std::vector<const Kernel*> kernels() const;  // one for each step

  // As Kernel has them, over all the steps.
  void check_finished_runs() const;
  int updates() const;
  bool is_provisional() const;
  bool refresh() const;

 private:
  struct Step {
    std::unique_ptr<Kernel> kernel;
    std::vector<int> symbols;
    std::vector<int> places;  // of the inputs that a call passes, then of the outputs
  };

  Step prepare_step(const PlanStep& planned, const std::shared_ptr<const Program>& op,
                    std::span<void* const> values, int first_value, int threads) const;
  void run_step(const Step& step, std::span<void* const> places, const std::int64_t* symbols,
                AutotuneRunOptions options) const;

  std::size_t arg_count_;
  DLDevice device_{kDLCPU, 0};
  std::vector<SizeFormula> buffer_bytes_;
  std::vector<Step> steps_;
};

// Runs the program's model, with its temporaries in the caller's workspace; without one, in `scratch` or on
// the GPU's stream. Throws BadInput if that workspace will not do.
void run_model(const Program& program, void* const* args, const std::int64_t* symbols, AlignedBuffer& scratch,
               const AutotuneRunOptions& options);

// Loads the ops that the plan of `model` runs, each as load_program() would. `notes` gets what they passed
// over. Throws WorkFailed, with the reason why the model cannot run here.
std::shared_ptr<const Model> load_model(const Store& store, const Program& model, std::string_view plan_text,
                                        const ProgramRequest& request, std::vector<std::string>& notes);

}  // namespace autotune
