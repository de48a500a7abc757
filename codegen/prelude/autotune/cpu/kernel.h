// What a generated CPU kernel includes: vectors, maths, and the sharing of work between tasks.
#pragma once

#include "autotune/cpu/math.h"
#include "autotune/cpu/vector.h"
#include "autotune/kernel_abi.h"

namespace at {

template <class T>
constexpr T infinity() {
  return T(__builtin_inf());
}

template <class T>
constexpr T not_a_number() {
  return T(__builtin_nan(""));
}

// Where a task's even share of `units` begins; it ends where the next task's begins.
AT_INLINE i64 share_begin(i64 units, i64 task, i64 tasks) { return i64(u64(units * task) / u64(tasks)); }

// Runs stage(task) for each task, and returns a status that is not OK if any task did.
template <class Stage>
AT_INLINE i32 run_tasks(const AutotuneKernelContext* context, i64 tasks, Stage stage) {
  struct Closure {
    Stage stage;
    i32 status;
  } closure{stage, AUTOTUNE_KERNEL_OK};
  // Not inlined, so that a stage is compiled once for both ways of calling it.
  const AutotuneTask run_one = [](void* opaque, autotune_i32 task) __attribute__((noinline)) {
    auto* self = static_cast<Closure*>(opaque);
    if (const i32 status = self->stage(task)) __atomic_store_n(&self->status, status, __ATOMIC_RELAXED);
  };
  if (tasks == 1) {
    run_one(&closure, 0);
  } else {
    context->parallel_for(context->pool, autotune_i32(tasks), run_one, &closure);
  }
  return closure.status;
}

// The lanes from `p` to the next address that suits a vector of N; N if `p` is one.
template <int N, class S>
AT_INLINE i64 lanes_to_alignment(const S* p) {
  return N - i64(u64(p) / sizeof(S) % N);
}

// Bypasses the caches if `p` is aligned enough to.
template <class S, int N>
AT_INLINE void store_streaming(S* p, vec<compute<S>, N> v) {
  if (__builtin_expect(u64(p) % min(N * sizeof(S), AT_REGISTER_BYTES) == 0, true)) {
    stream(p, v);
  } else {
    store(p, v);
  }
}

// Fetches a tile of `rows` by `columns` elements, spread evenly over `columns` steps.
class TilePrefetcher {
 public:
  template <class S>
  AT_INLINE TilePrefetcher(const S* corner, i64 stride, i64 rows, i64 columns)
      : row_((const char*)corner),
        stride_(stride * sizeof(S)),
        row_bytes_(columns * sizeof(S)),
        lines_in_step_(ceil_div(rows * sizeof(S), kLine)) {}

  AT_INLINE void step() {
    AT_KEEP_LOOP
    for (i64 line = 0; line < lines_in_step_; ++line) {
      prefetch_l2(row_ + offset_);
      offset_ += kLine;
      if (offset_ >= row_bytes_) {
        row_ += stride_;
        offset_ = 0;
      }
    }
  }

 private:
  static constexpr i64 kLine = 64;
  const char* row_;
  i64 stride_;
  i64 row_bytes_;
  i64 lines_in_step_;
  i64 offset_ = 0;
};

AT_INLINE const char* bytes_after(const void* p, i64 bytes) { return static_cast<const char*>(p) + bytes; }

}  // namespace at
