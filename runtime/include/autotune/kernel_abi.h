/* The boundary between the runtime and a kernel library. It outlives releases: structs only grow at their
 * end. It includes nothing, so that kernels compile quickly and with no system headers. */
#ifndef AUTOTUNE_KERNEL_ABI_H
#define AUTOTUNE_KERNEL_ABI_H

#ifdef __cplusplus
extern "C" {
#endif

#define AUTOTUNE_KERNEL_ABI_VERSION 1
/* The one symbol that a kernel library exports: a const AutotuneKernelDescriptor. */
#define AUTOTUNE_KERNEL_SYMBOL "autotune_kernel_v1"
/* Workspace and packed constants start at a multiple of this. Tensors need only element alignment. */
#define AUTOTUNE_BUFFER_ALIGNMENT 64

typedef int autotune_i32;
#ifdef __INT64_TYPE__
typedef __INT64_TYPE__ autotune_i64;
#else
typedef long long autotune_i64;
#endif

enum {
  AUTOTUNE_KERNEL_OK = 0,
  AUTOTUNE_KERNEL_BAD_INDEX = 1,
  AUTOTUNE_KERNEL_DIVISION_BY_ZERO = 2,
  AUTOTUNE_KERNEL_BAD_TILING = 3,
  AUTOTUNE_KERNEL_DEVICE_ERROR = 4,
  AUTOTUNE_KERNEL_MISALIGNED = 5
};

typedef void (*AutotuneTask)(void* closure, autotune_i32 index);

typedef struct AutotuneKernelContext {
  /* Calls task(closure, i) once for each i below count, on any threads, and returns when all are done.
   * Tasks never wait for one another, so a plain loop is a valid implementation. */
  void (*parallel_for)(void* pool, autotune_i32 count, AutotuneTask task, void* closure);
  void* pool;
  /* A device back end's stream and its AutotuneDevice; null on a CPU. */
  void* stream;
  const void* device;
} AutotuneKernelContext;

/* A library's device code. */
typedef struct AutotuneDeviceImage {
  autotune_i64 id;           /* a hash of the code, by which loaded modules are found again */
  autotune_i32 architecture; /* 90 for sm_90 */
  const void* cubin;
  const char* ptx;    /* for later GPUs */
  autotune_i64 bytes; /* for OpenCL: of the program's binary, which `cubin` then holds */
} AutotuneDeviceImage;

enum {
  AUTOTUNE_PARAMETER_VALUE,
  AUTOTUNE_PARAMETER_READ,
  AUTOTUNE_PARAMETER_WRITTEN,
  AUTOTUNE_PARAMETER_LOCAL
};

/* One that is read or written is a pointer to so many bytes of the host's memory. */
typedef struct AutotuneParameter {
  autotune_i32 kind;
  autotune_i64 bytes;
} AutotuneParameter;

typedef struct AutotuneLaunch {
  const AutotuneDeviceImage* image;
  const char* kernel;
  autotune_i32 grid[3];
  autotune_i32 block[3];
  autotune_i32 shared_bytes;
  void** parameters; /* the address of each of the kernel's parameters */
  /* Only OpenCL reads the rest. */
  const AutotuneParameter* kinds;
  autotune_i32 parameter_count;
} AutotuneLaunch;

typedef struct AutotuneDevice {
  /* Queues a kernel on the context's stream, and does not wait for it. */
  autotune_i32 (*launch)(const AutotuneKernelContext* context, const AutotuneLaunch* launch);
  /* The device address at which a kernel leaves any status but OK. */
  void* status;
  /* Queues a copy from device memory to the start of one of the image's variables. */
  autotune_i32 (*set_variable)(const AutotuneKernelContext* context, const AutotuneDeviceImage* image,
                               const char* name, const void* from, autotune_i64 bytes);
  /* For OpenCL: waits for this thread's launches, and brings what they wrote back to the host's memory. */
  autotune_i32 (*finish)(const AutotuneKernelContext* context);
} AutotuneDevice;

typedef struct AutotuneKernelNeeds {
  autotune_i64 workspace_bytes;
  autotune_i64 packed_bytes; /* 0 when there is nothing to prepare */
} AutotuneKernelNeeds;

/* `args` holds the address of each input's first element, then of each output's, in the op's order. An
 * output that goes `into` an input has that input's address. */
typedef struct AutotuneKernelDescriptor {
  autotune_i32 abi_version;
  autotune_i32 tiling_bytes; /* the size of the tiling struct, which is aligned to 8 */
  autotune_i32 symbol_count;
  /* The tiling knobs that `tiling` reads, in order. None when they were compiled in as constants. */
  autotune_i32 knob_count;
  const char* const* knob_names;

  /* Fills the tiling struct from the symbols' values, in the op's order, and the knobs' values. */
  autotune_i32 (*tiling)(const autotune_i64* symbols, const autotune_i64* knobs, void* tiling,
                         AutotuneKernelNeeds* needs);
  /* Packs the constant inputs, reading no other argument. The result serves every call with the same knobs
   * whose constant inputs have the same shapes. Null when the kernel packs nothing. */
  autotune_i32 (*prepare)(void* const* args, const void* tiling, void* packed,
                          const AutotuneKernelContext* context);
  /* `packed` is what `prepare` wrote, or null. The constant inputs are in `args` either way, but
   * for those that `spared_inputs` lists. */
  autotune_i32 (*run)(void* const* args, const void* tiling, void* workspace, const void* packed,
                      const AutotuneKernelContext* context);

  /* The rest may be null, and are absent from a descriptor whose symbol is too short to have them. */
  /* Names the layout of what `prepare` writes. Kernels of one op with equal names can use one copy. */
  const char* packing;
  /* The constant inputs that `run` never reads when it is given `packed`, and then -1. */
  const autotune_i32* spared_inputs;
} AutotuneKernelDescriptor;

#ifdef __cplusplus
}
#endif

#endif
