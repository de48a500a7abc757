/* Runs the kernels that autotune has committed to a store or a bundle.
 *
 * Any number of threads may use one kernel at once. Structs only grow at their end, and those that callers
 * fill start with their own size, so a program keeps working with later releases of the library. */
#ifndef AUTOTUNE_RUNTIME_H
#define AUTOTUNE_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

/* The program's own DLPack header if it has one, else the copy that is installed beside this file. */
#ifndef DLPACK_DLPACK_H_
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#else
#include "dlpack/dlpack.h"
#endif
#endif

#include "kernel_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* DLPack's kDLBool, which headers before 0.8 lack. A bool tensor has this code and 8 bits. */
#define AUTOTUNE_DL_BOOL 6
/* In AutotuneRunOptions.symbols: infer this one from the tensors. */
#define AUTOTUNE_INFER INT64_MIN

/* NOLINTBEGIN(modernize-use-nullptr): this is C */

typedef enum AutotuneStatus {
  AUTOTUNE_OK = 0,
  AUTOTUNE_ERROR_KERNEL = 1,      /* such as an index out of range; the outputs are unspecified */
  AUTOTUNE_ERROR_ARGUMENT = 2,    /* nothing was written */
  AUTOTUNE_ERROR_UNAVAILABLE = 3, /* the machine lacks something, such as memory */
  AUTOTUNE_ERROR_NOT_FOUND = 4,   /* the store has no kernel for the op that this machine can run */
  AUTOTUNE_ERROR_INTERNAL = 5
} AutotuneStatus;

typedef struct AutotuneKernel AutotuneKernel;

typedef struct AutotuneOpenOptions {
  size_t struct_size;
  const char* store;   /* null: $AUTOTUNE_HOME, $XDG_CACHE_HOME/autotune or ~/.cache/autotune */
  int32_t threads;     /* 0: the cores that the process may use */
  int32_t device_type; /* a DLDeviceType; 0 is kDLCPU */
  int32_t rank;        /* which of the committed ranking to run; 0 is 1, the best */
  int32_t device_id;   /* which GPU, for kDLCUDA */
} AutotuneOpenOptions;
#define AUTOTUNE_OPEN_OPTIONS_INIT {sizeof(AutotuneOpenOptions), NULL, 0, 0, 0, 0}

typedef struct AutotuneRunOptions {
  size_t struct_size;
  /* Scratch memory, aligned to AUTOTUNE_BUFFER_ALIGNMENT. Null: the calling thread's own, which is reused.
   * For a GPU it is device memory, and null takes it from the stream's pool. */
  void* workspace;
  size_t workspace_bytes;
  /* The host's threads, in place of the runtime's. AutotuneKernelContext says what it must do. */
  void (*parallel_for)(void* pool, autotune_i32 count, AutotuneTask task, void* closure);
  void* pool;
  void* stream; /* a CUstream or cudaStream_t of the GPU's primary context; unused on a CPU */
  /* Null, or a value or AUTOTUNE_INFER for each symbol. Needed only for those that the tensors leave open. */
  const int64_t* symbols;
} AutotuneRunOptions;
#define AUTOTUNE_RUN_OPTIONS_INIT {sizeof(AutotuneRunOptions), NULL, 0, NULL, NULL, NULL, NULL}

/* NOLINTEND(modernize-use-nullptr) */

/* Descriptions belong to the kernel, and last until it is closed. */
typedef struct AutotuneTensorInfo {
  const char* name;
  DLDataType dtype;
  int32_t ndim;
  int32_t constant; /* an input that autotune_prepare takes */
  int32_t into;     /* for an output that overwrites an input, that input's position in a call; else -1 */
} AutotuneTensorInfo;

typedef struct AutotuneSymbolInfo {
  const char* name;
  int64_t min, max;
} AutotuneSymbolInfo;

typedef struct AutotuneKernelInfo {
  const char* name;
  const char* op_id;
  const char* target;
  const char* notes; /* a line for each build or library that was passed over, and why */
  int32_t tuned_threads;
  size_t input_count, output_count, symbol_count;
} AutotuneKernelInfo;

const char* autotune_version(void);

/* The message of this thread's latest failure. It lasts until the thread's next one. */
const char* autotune_last_error(void);

/* `op` is an op's id or name. Never compiles or times. `options` may be null, here and below. */
AutotuneStatus autotune_open(const char* op, const AutotuneOpenOptions* options, AutotuneKernel** kernel);

/* No call on the kernel may be in progress. Null is fine. */
void autotune_close(AutotuneKernel* kernel);

/* Each gives null for an index that is out of range. */
const AutotuneKernelInfo* autotune_kernel_info(const AutotuneKernel* kernel);
const AutotuneTensorInfo* autotune_input_info(const AutotuneKernel* kernel, size_t index);
const AutotuneTensorInfo* autotune_output_info(const AutotuneKernel* kernel, size_t index);
const AutotuneSymbolInfo* autotune_symbol_info(const AutotuneKernel* kernel, size_t index);

/* Fills in the dtype, rank, shape and strides that an output must have with these inputs, whose data is not
 * read. Set `output->shape`, and `output->strides` unless it is null, to room for the output's ndim first. */
AutotuneStatus autotune_describe_output(const AutotuneKernel* kernel, const DLTensor* inputs,
                                        size_t input_count, const AutotuneRunOptions* options, size_t index,
                                        DLTensor* output);

/* The scratch memory that a run with these inputs needs. Their data is not read. */
AutotuneStatus autotune_workspace_bytes(const AutotuneKernel* kernel, const DLTensor* inputs,
                                        size_t input_count, const AutotuneRunOptions* options, size_t* bytes);

/* Checks the tensors and runs. For an output that goes into an input, pass that input again. */
AutotuneStatus autotune_run(const AutotuneKernel* kernel, const DLTensor* inputs, size_t input_count,
                            const DLTensor* outputs, size_t output_count, const AutotuneRunOptions* options);

/* On a GPU, a run only queues its work. Once the caller has waited for that, this gives AUTOTUNE_ERROR_KERNEL
 * if any run since the last such call met an error, such as an index out of range. It waits for nothing. A
 * kernel shares this state with those prepared from it. On a CPU it gives AUTOTUNE_OK. */
AutotuneStatus autotune_check_finished_runs(const AutotuneKernel* kernel);

/* Copies and packs all the constant inputs, given in the op's order. `prepared` takes only the other inputs,
 * and may outlive `kernel`. Once this returns, the constants' memory may be changed or freed. */
AutotuneStatus autotune_prepare(const AutotuneKernel* kernel, const DLTensor* constants, size_t count,
                                const AutotuneRunOptions* options, AutotuneKernel** prepared);

/* While a provisional or distant bucket serves its calls, a kernel takes up better ones from its store by
 * itself. This looks at once. A static op that is final changes only if its kernel has failed `autotune
 * check`. If no other is left, its calls then give AUTOTUNE_ERROR_NOT_FOUND. */
AutotuneStatus autotune_refresh(const AutotuneKernel* kernel);

/* Whether any bucket that serves now is provisional, and how often the kernel has taken up better ones.
 * Either pointer may be null. AutotuneKernelInfo goes on describing the build that was opened. */
AutotuneStatus autotune_serving_state(const AutotuneKernel* kernel, int32_t* provisional, int32_t* updates);

/* The profiler, which AUTOTUNE_PROFILE_DIR or autotune_profile_start turns on. While it is off these do
 * nothing. */
int32_t autotune_profile_is_on(void);
/* Ends a step. The last of AUTOTUNE_PROFILE_ACTIVE_STEPS writes the files and turns the profiler off. */
void autotune_profile_step(void);
/* Scopes nest on each thread. The name is copied. */
void autotune_profile_begin_scope(const char* name);
void autotune_profile_end_scope(void);
/* Stops a profile in progress first. The other settings come from the environment. */
AutotuneStatus autotune_profile_start(const char* folder);
/* Each writes the files, as the process's exit does. After a flush the profiler goes on. */
AutotuneStatus autotune_profile_flush(void);
AutotuneStatus autotune_profile_stop(void);

#ifdef __cplusplus
}
#endif

#endif
