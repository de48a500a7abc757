// Runs a model's pieces one after another, as its plan says.
#pragma once

#include "runtime/execute/library_executable.h"
#include "runtime/execute/replays.h"
#include "runtime/execute/size_formula.h"

namespace autotune {

// Each step is an Executable of its own, which packs its own weights and takes up better kernels by itself.
class PlanExecutable final : public Executable {
 public:
  // `after_step` is called when each step of a run has been started, with its number.
  PlanExecutable(std::shared_ptr<const LoadedBuild> build, int threads, Constants constants,
                 std::function<void(std::size_t step)> after_step = nullptr);

  // The plan's buffers, and the workspace of the step that needs most.
  std::size_t workspace_bytes(const std::int64_t* symbols) const override;
  void prepare(const CheckedCall& call) const override;
  void run(const CheckedCall& call) const override;
  bool refresh() const override;
  Serving serving() const override;
  void for_each_build(const VisitBuild& visit) const override;

 private:
  std::size_t buffer_bytes(const std::int64_t* symbols) const;
  // Gives `frame` the step's own sizes and addresses.
  void bind(const PlanStep& step, const std::int64_t* symbols, const std::int64_t* spares,
            std::span<void* const> places, Frame& frame) const;
  // Calls `visit` with each step that the call runs, by number, and the step's frame.
  void for_each_step(const CheckedCall& call, const auto& visit) const;
  void run_as_one_launch(const CheckedCall& call, const AutotuneRunOptions& options) const;

  std::shared_ptr<const LoadedBuild> opened_;
  const Plan& plan_;
  mutable Versions versions_;  // all that can change is whether the plan is withdrawn
  std::function<void(std::size_t)> after_step_;
  std::size_t arg_count_;
  int symbol_count_;  // the model's own
  std::size_t most_step_args_ = 0, most_step_symbols_ = 0;
  SizeFormula bytes_moved_;
  std::vector<SizeFormula> buffer_bytes_, view_offsets_;
  std::vector<bool> copies_cache_;  // for each step
  std::vector<std::unique_ptr<LibraryExecutable>> steps_;
  mutable Replays replays_;
};

}  // namespace autotune
