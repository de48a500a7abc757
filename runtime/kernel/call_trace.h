// What the profiler records of one call.
#pragma once

#include <autotune/runtime.h>

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/kernel/versions.h"
#include "runtime/profile/device_times.h"

namespace autotune {

// The call's span lasts as long as this does. It has failed unless finish() is called.
class CallTrace {
 public:
  CallTrace(const std::shared_ptr<const Program>& opened, const Signature& signature);
  ~CallTrace();
  CallTrace(const CallTrace&) = delete;
  CallTrace& operator=(const CallTrace&) = delete;

  // `tensors` have passed their checks. `tally` may be null.
  void describe(std::span<const DLTensor* const> tensors, std::span<const std::int64_t> symbols,
                const Version& version, const Route& route, Tally* tally);

  // Starts the life of a thread's workspace, unless the profile has it already.
  void note_workspace(profile::BufferLife& life, std::size_t bytes, bool is_new) const;

  // Just before the kernel. On a CPU it makes `context` record each thread's tasks; a GPU must be Current.
  void begin_kernel(AutotuneKernelContext& context);
  void finish();

 private:
  static void traced_parallel_for(void* self, autotune_i32 count, AutotuneTask task, void* closure);
  void queue_launch(profile::Recording& recording);

  const std::shared_ptr<const Program>& opened_;
  const Signature& signature_;
  std::uint64_t serial_ = 0;  // of the recording that has the span and the label
  int label_ = -1;
  Tally* tally_ = nullptr;
  std::int64_t begin_ns_ = 0, kernel_begin_ns_ = 0;
  bool has_finished_ = false;
  AutotuneKernelContext inner_{};
  profile::Launch launch_;
  std::vector<profile::Launch> resolved_;
};

// The same interface, for when the profiler is off.
struct NoTrace {
  void describe(std::span<const DLTensor* const>, std::span<const std::int64_t>, const Version&, const Route&,
                Tally*) {}
  void note_workspace(profile::BufferLife&, std::size_t, bool) const {}
  void begin_kernel(AutotuneKernelContext&) {}
  void finish() {}
};

}  // namespace autotune
