// NVIDIA's run-time compiler, loaded at first use.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "driver/toolchain/compile_job.h"

struct _nvrtcProgram;  // NOLINT: nvrtc.h's own name, so that the two can be compared

namespace autotune::driver {

using NvrtcProgram = _nvrtcProgram*;

// Member, symbol and parameters. Each returns an nvrtcResult, which is 0 for success.
#define AUTOTUNE_NVRTC_FUNCTIONS(X)                                                               \
  X(version, nvrtcVersion, int*, int*)                                                            \
  X(architecture_count, nvrtcGetNumSupportedArchs, int*)                                          \
  X(architectures, nvrtcGetSupportedArchs, int*)                                                  \
  X(create, nvrtcCreateProgram, NvrtcProgram*, const char*, const char*, int, const char* const*, \
    const char* const*)                                                                           \
  X(destroy, nvrtcDestroyProgram, NvrtcProgram*)                                                  \
  X(compile, nvrtcCompileProgram, NvrtcProgram, int, const char* const*)                          \
  X(add_name, nvrtcAddNameExpression, NvrtcProgram, const char*)                                  \
  X(lowered_name, nvrtcGetLoweredName, NvrtcProgram, const char*, const char**)                   \
  X(log_size, nvrtcGetProgramLogSize, NvrtcProgram, std::size_t*)                                 \
  X(log, nvrtcGetProgramLog, NvrtcProgram, char*)                                                 \
  X(cubin_size, nvrtcGetCUBINSize, NvrtcProgram, std::size_t*)                                    \
  X(cubin, nvrtcGetCUBIN, NvrtcProgram, char*)                                                    \
  X(ptx_size, nvrtcGetPTXSize, NvrtcProgram, std::size_t*)                                        \
  X(ptx, nvrtcGetPTX, NvrtcProgram, char*)

struct NvrtcInfo {
  std::string path;
  int major = 0, minor = 0;
  std::vector<int> architectures;

  std::string architecture_list() const;  // "sm_75, sm_80"
};

// $AUTOTUNE_NVRTC, else that of $CUDA_HOME or $CUDA_PATH, the loader's own, that of /usr/local/cuda,
// or that of NVIDIA's wheels.
// Throws Unavailable.
const NvrtcInfo& nvrtc_info();

// Compiles the job's one unit, and writes as its object a C++ source that defines `autotune_device_image`.
// The diagnostics hold the assembler's report. If the job names a library, that gets the CUBIN.
CompileResult run_nvrtc(const CompileJob& job);

}  // namespace autotune::driver
