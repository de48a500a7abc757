/* Runs a whole ONNX model on the CPU, at any sizes. Any number of threads may run one session at once. */
#ifndef AUTOTUNE_SESSION_H
#define AUTOTUNE_SESSION_H

#include "runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-nullptr): this is C */

typedef struct AutotuneSession AutotuneSession;

typedef struct AutotuneSessionOptions {
  size_t struct_size;
  const char* store; /* as in AutotuneOpenOptions */
  int32_t threads;
  /* The program that compiles what the store lacks. Null: `autotune`, from the PATH. */
  const char* command;
  const uint64_t* seed; /* of the model's random numbers. Null: another for each session */
} AutotuneSessionOptions;
#define AUTOTUNE_SESSION_OPTIONS_INIT {sizeof(AutotuneSessionOptions), NULL, 0, NULL, NULL}

/* NOLINTEND(modernize-use-nullptr) */

/* An input or an output, as the model declares it. It lasts until the session is closed. */
typedef struct AutotuneValueInfo {
  const char* name;
  DLDataType dtype;              /* all zeros if it is not declared */
  int32_t ndim;                  /* -1 if it is not declared */
  const int64_t* shape;          /* -1 for an open size */
  const char* const* size_names; /* of the open sizes; "" for the others */
  int32_t has_default;           /* an input that a run may leave out */
} AutotuneValueInfo;

/* `options` may be null. The file is read again whenever a run needs kernels that the store lacks. */
AutotuneStatus autotune_session_open(const char* path, const AutotuneSessionOptions* options,
                                     AutotuneSession** session);
/* The same for a model in memory, which is copied. */
AutotuneStatus autotune_session_open_bytes(const void* model, size_t bytes,
                                           const AutotuneSessionOptions* options, AutotuneSession** session);

/* No run may be in progress. Its outputs stay valid. Null is fine. */
void autotune_session_close(AutotuneSession* session);

/* Each gives null past the last. */
const AutotuneValueInfo* autotune_session_input(const AutotuneSession* session, size_t index);
const AutotuneValueInfo* autotune_session_output(const AutotuneSession* session, size_t index);

/* Inputs may have any strides. `outputs` gets a new tensor for each of `output_names`, which the caller frees
 * through its `deleter`; with null for the names, the first `output_count` outputs. A decoder's caches are
 * not dense, so mind their strides. On a failure all of `outputs` are null, and the session stays usable. */
AutotuneStatus autotune_session_run(AutotuneSession* session, const char* const* input_names,
                                    const DLTensor* inputs, size_t input_count,
                                    const char* const* output_names, DLManagedTensor** outputs,
                                    size_t output_count);

#ifdef __cplusplus
}
#endif

#endif
