// The part of NVIDIA's driver API that we call, loaded from libcuda.so.1 at first use.
#pragma once

#include <cstddef>
#include <string>

// NOLINTBEGIN(readability-identifier-naming): cuda.h's own names, so that the two can be compared
struct CUctx_st;
struct CUevent_st;
struct CUfunc_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUmemPoolHandle_st;
struct CUmemPoolProps_st;
struct CUmod_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace autotune::cuda {

using Address = unsigned long long;
using Context = CUctx_st*;
using Event = CUevent_st*;
using Function = CUfunc_st*;
using Graph = CUgraph_st*;
using GraphExec = CUgraphExec_st*;
using MemoryPool = CUmemPoolHandle_st*;
using Module = CUmod_st*;
using Stream = CUstream_st*;

// Member, symbol and parameters. Each symbol is the one that cuda.h of CUDA 12 gives for the plain name: an
// older suffix has another ABI, and so may a newer one.
#define AUTOTUNE_CUDA_FUNCTIONS(X)                                                                          \
  X(init, cuInit, unsigned)                                                                                 \
  X(driver_version, cuDriverGetVersion, int*)                                                               \
  X(error_name, cuGetErrorName, int, const char**)                                                          \
  X(error_text, cuGetErrorString, int, const char**)                                                        \
  X(device_count, cuDeviceGetCount, int*)                                                                   \
  X(get_device, cuDeviceGet, int*, int)                                                                     \
  X(device_name, cuDeviceGetName, char*, int, int)                                                          \
  X(device_attribute, cuDeviceGetAttribute, int*, int, int)                                                 \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, Context*, int)                                        \
  X(release_primary_context, cuDevicePrimaryCtxRelease_v2, int)                                             \
  X(current_context, cuCtxGetCurrent, Context*)                                                             \
  X(push_context, cuCtxPushCurrent_v2, Context)                                                             \
  X(pop_context, cuCtxPopCurrent_v2, Context*)                                                              \
  X(load_module, cuModuleLoadData, Module*, const void*)                                                    \
  X(unload_module, cuModuleUnload, Module)                                                                  \
  X(get_function, cuModuleGetFunction, Function*, Module, const char*)                                      \
  X(get_variable, cuModuleGetGlobal_v2, Address*, std::size_t*, Module, const char*)                        \
  X(function_attribute, cuFuncGetAttribute, int*, int, Function)                                            \
  X(set_function_attribute, cuFuncSetAttribute, Function, int, int)                                         \
  X(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    Stream, void**, void**)                                                                                 \
  X(allocate, cuMemAlloc_v2, Address*, std::size_t)                                                         \
  X(release, cuMemFree_v2, Address)                                                                         \
  X(create_pool, cuMemPoolCreate, MemoryPool*, const CUmemPoolProps_st*)                                    \
  X(set_pool_attribute, cuMemPoolSetAttribute, MemoryPool, int, void*)                                      \
  X(destroy_pool, cuMemPoolDestroy, MemoryPool)                                                             \
  X(allocate_async, cuMemAllocFromPoolAsync, Address*, std::size_t, MemoryPool, Stream)                     \
  X(release_async, cuMemFreeAsync, Address, Stream)                                                         \
  X(allocate_host, cuMemHostAlloc, void**, std::size_t, unsigned)                                           \
  X(release_host, cuMemFreeHost, void*)                                                                     \
  X(address_of_host, cuMemHostGetDevicePointer_v2, Address*, void*, unsigned)                               \
  X(upload, cuMemcpyHtoD_v2, Address, const void*, std::size_t)                                             \
  X(download, cuMemcpyDtoH_v2, void*, Address, std::size_t)                                                 \
  X(copy_async, cuMemcpyDtoDAsync_v2, Address, Address, std::size_t, Stream)                                \
  X(fill_async, cuMemsetD8Async, Address, unsigned char, std::size_t, Stream)                               \
  X(synchronize_stream, cuStreamSynchronize, Stream)                                                        \
  X(capture_status, cuStreamIsCapturing, Stream, int*)                                                      \
  X(create_stream, cuStreamCreate, Stream*, unsigned)                                                       \
  X(destroy_stream, cuStreamDestroy_v2, Stream)                                                             \
  X(begin_capture, cuStreamBeginCapture_v2, Stream, int)                                                    \
  X(end_capture, cuStreamEndCapture, Stream, Graph*)                                                        \
  X(destroy_graph, cuGraphDestroy, Graph)                                                                   \
  X(instantiate_graph, cuGraphInstantiateWithFlags, GraphExec*, Graph, unsigned long long)                  \
  X(launch_graph, cuGraphLaunch, GraphExec, Stream)                                                         \
  X(destroy_graph_exec, cuGraphExecDestroy, GraphExec)                                                      \
  X(create_event, cuEventCreate, Event*, unsigned)                                                          \
  X(destroy_event, cuEventDestroy_v2, Event)                                                                \
  X(record_event, cuEventRecord, Event, Stream)                                                             \
  X(synchronize_event, cuEventSynchronize, Event)                                                           \
  X(elapsed_milliseconds, cuEventElapsedTime, float*, Event, Event)

constexpr int kAttributeL2Bytes = 38;
constexpr int kAttributeMajor = 75;
constexpr int kAttributeMinor = 76;
constexpr int kFunctionMaxDynamicShared = 8;
constexpr unsigned kHostAllocDeviceMap = 2;
constexpr int kErrorOutOfMemory = 2;
constexpr int kPoolReleaseThreshold = 4;
constexpr unsigned kStreamNonBlocking = 1;
constexpr int kCaptureRelaxed = 2;

// CUmemPoolProps, for memory of one GPU that no other process shares.
struct alignas(8) PoolProperties {
  int allocation_type = 1;
  int handle_types = 0;
  int location_type = 1;
  int device = 0;
  unsigned char unused[72] = {};
};

// Each returns a CUresult, which is 0 for success.
struct DriverApi {
#define AUTOTUNE_CUDA_MEMBER(member, symbol, ...) int (*member)(__VA_ARGS__) = nullptr;
  AUTOTUNE_CUDA_FUNCTIONS(AUTOTUNE_CUDA_MEMBER)
#undef AUTOTUNE_CUDA_MEMBER
};

// Loaded and initialised. Throws Unavailable, saying what is missing.
const DriverApi& api();

// Throws unless `result` is success: Unavailable when memory ran out, else WorkFailed.
void check(int result, const char* action);

struct GpuInfo {
  std::string name;
  int architecture = 0;  // 90 for sm_90
  int l2_bytes = 0;
  int driver_version = 0;  // 13000 for CUDA 13.0
};

// Makes no context. Throws Unavailable.
GpuInfo gpu_info(int ordinal = 0);

}  // namespace autotune::cuda
