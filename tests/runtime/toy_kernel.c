/* A kernel library written by hand, so that the runtime's tests need no compiler.
 *
 * y[t, c] = x[t, c] * weight[c] + BIAS, for x and y of [T, 4]. A negative x is reported as a bad index. It
 * adds 1000 when it reads packed weights, and goes through the workspace and the parallel-for. */
#include <autotune/kernel_abi.h>

enum { kColumns = 4 };

typedef struct {
  autotune_i64 rows, bias;
} Tiling;

typedef struct {
  const float *x, *weight;
  float *y, *scratch, bias;
} Job;

static autotune_i32 fill_tiling(const autotune_i64* symbols, const autotune_i64* knobs, void* memory,
                                AutotuneKernelNeeds* needs) {
  const autotune_i64 rows = SYMBOLS ? symbols[0] : 1;
  *(Tiling*)memory = (Tiling){rows, knobs[0]};
  needs->workspace_bytes = rows * kColumns * (autotune_i64)sizeof(float);
  needs->packed_bytes = kColumns * sizeof(float);
  return AUTOTUNE_KERNEL_OK;
}

static autotune_i32 pack(void* const* args, const void* tiling, void* packed,
                         const AutotuneKernelContext* context) {
  (void)tiling, (void)context;
  for (int c = 0; c < kColumns; ++c) ((float*)packed)[c] = ((const float*)args[1])[c];
  return AUTOTUNE_KERNEL_OK;
}

static void run_row(void* closure, autotune_i32 row) {
  const Job* job = closure;
  for (int i = row * kColumns; i < (row + 1) * kColumns; ++i) {
    job->scratch[i] = job->x[i] * job->weight[i % kColumns];
  }
}

static autotune_i32 run(void* const* args, const void* memory, void* workspace, const void* packed,
                        const AutotuneKernelContext* context) {
  const Tiling* tiling = memory;
  Job job = {args[0], packed ? packed : args[1], args[2], workspace,
             (float)tiling->bias + (packed ? 1000 : 0)};
  context->parallel_for(context->pool, (autotune_i32)tiling->rows, run_row, &job);
  for (autotune_i64 i = 0; i < tiling->rows * kColumns; ++i) {
    if (job.x[i] < 0) return AUTOTUNE_KERNEL_BAD_INDEX;
    job.y[i] = job.scratch[i] + job.bias;
  }
  return AUTOTUNE_KERNEL_OK;
}

#if VERSIONS_AHEAD
__attribute__((constructor)) static void must_not_be_loaded(void) { __builtin_trap(); }
#endif

static const char* const kKnobs[] = {"BIAS"};
const AutotuneKernelDescriptor autotune_kernel_v1 = {
    AUTOTUNE_KERNEL_ABI_VERSION + VERSIONS_AHEAD, sizeof(Tiling), SYMBOLS, 1, kKnobs, fill_tiling, pack, run};
