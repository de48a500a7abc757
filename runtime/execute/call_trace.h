// What the profiler records of one call.
#pragma once

#include <autotune/runtime.h>

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/execute/size_formula.h"
#include "runtime/execute/versions.h"
#include "runtime/profile/device_times.h"
#include "runtime/profile/warmth.h"

namespace autotune {

// The call's span lasts as long as this does. It has failed unless finish() is called.
class CallTrace {
 public:
  explicit CallTrace(const LoadedBuild& opened);
  ~CallTrace();
  CallTrace(const CallTrace&) = delete;
  CallTrace& operator=(const CallTrace&) = delete;

  // Once the call has passed its checks. `tally` may be null, and so are a plan's `tensors`.
  void describe(std::span<const std::int64_t> symbols, std::int64_t bytes_moved, const Version& version,
                const Route& route, Tally* tally, void* const* tensors);

  // Starts the life of a thread's workspace, unless the profile has it already.
  void note_workspace(profile::BufferLife& life, std::size_t bytes, bool is_new) const;

  // Just before the kernel. On a CPU it makes `context` record each thread's tasks.
  void begin_kernel(AutotuneKernelContext& context);
  void finish();

 private:
  static void traced_parallel_for(void* self, autotune_i32 count, AutotuneTask task, void* closure);
  void queue_launch(profile::Recording& recording);

  const LoadedBuild& opened_;
  std::uint64_t serial_ = 0;  // of the recording that has the span and the label
  int label_ = -1;
  Tally* tally_ = nullptr;
  profile::TensorState state_;
  std::int64_t begin_ns_ = 0, kernel_begin_ns_ = 0;
  bool has_finished_ = false;
  AutotuneKernelContext inner_{};
  profile::Launch launch_;
  std::vector<profile::Launch> resolved_;
};

// Calls `run` with a trace of the op, or with null while the profiler is off.
template <typename Run>
void with_trace(const LoadedBuild& opened, const Run& run) {
  if (!profile::is_on()) [[likely]]
    return run(nullptr);
  CallTrace trace(opened);
  run(&trace);
}

// Of all an op's tensors. An element that a stride of 0 repeats counts once.
SizeFormula bytes_of_tensors(const Signature& signature);

}  // namespace autotune
