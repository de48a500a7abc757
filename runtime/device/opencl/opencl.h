// OpenCL's loader, opened at first use, and the one device that this process uses.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string>

#include "runtime/device/device_kinds.h"

namespace autotune::opencl {

// Its tensors are in the host's memory.
extern const DeviceKind kOpenClKind;

// clang-format off
#define AUTOTUNE_OPENCL_FUNCTIONS(X)                                                                         \
  X(clGetPlatformIDs) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clCreateContext) X(clCreateCommandQueue)        \
  X(clCreateProgramWithSource) X(clCreateProgramWithBinary) X(clBuildProgram) X(clGetProgramBuildInfo)       \
  X(clGetProgramInfo) X(clReleaseProgram) X(clCreateKernel) X(clSetKernelArg) X(clEnqueueNDRangeKernel)      \
  X(clCreateBuffer) X(clReleaseMemObject) X(clEnqueueMapBuffer) X(clEnqueueUnmapMemObject) X(clFinish)       \
  X(clGetEventProfilingInfo) X(clReleaseEvent)
// clang-format on

struct Platform {
#define AUTOTUNE_OPENCL_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  AUTOTUNE_OPENCL_FUNCTIONS(AUTOTUNE_OPENCL_MEMBER)
#undef AUTOTUNE_OPENCL_MEMBER
  cl_device_id device = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;
  std::string model;  // with the driver's version, since a program's binary serves no other
};

// The device is number $AUTOTUNE_OPENCL_DEVICE among those of all platforms, or else the first GPU, or else
// the first. Throws Unavailable.
const Platform& platform();

// Throws WorkFailed unless it is CL_SUCCESS.
void check_status(cl_int status, const char* what);

}  // namespace autotune::opencl
