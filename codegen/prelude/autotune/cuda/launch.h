// What the host side of a generated CUDA op includes.
#pragma once

#include "autotune/kernel_abi.h"
#include "autotune/scalar.h"

// The compiled kernels, which the build links in.
extern "C" const AutotuneDeviceImage autotune_device_image;

namespace at {

inline bool is_aligned(const void* address, u64 bytes) { return u64(address) % bytes == 0; }

// Grids have one dimension, since y and z end at 65,535.
inline i32 launch(const AutotuneKernelContext* context, const char* kernel, i64 blocks, i32 threads,
                  i32 shared_bytes, void** parameters) {
  if (blocks == 0) return AUTOTUNE_KERNEL_OK;
  if (blocks > 0x7fffffff) return AUTOTUNE_KERNEL_BAD_TILING;
  const AutotuneLaunch request{&autotune_device_image, kernel,       {i32(blocks), 1, 1},
                               {threads, 1, 1},        shared_bytes, parameters};
  return static_cast<const AutotuneDevice*>(context->device)->launch(context, &request);
}

}  // namespace at
