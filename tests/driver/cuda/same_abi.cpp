// Compiles only if each function that we load by name is called as NVIDIA's headers declare it.
#include <cuda.h>
#include <nvrtc.h>

#include <string_view>
#include <type_traits>

#include "driver/toolchain/cuda/nvrtc.h"
#include "runtime/device/cuda/driver_api.h"

using namespace autotune::cuda;
using autotune::driver::NvrtcProgram;

// We pass NVIDIA's enums as int.
template <class T>
constexpr bool kIsIntEnum = false;
template <class T>
  requires std::is_enum_v<T>
constexpr bool kIsIntEnum<T> = sizeof(T) == sizeof(int);
template <class T>
using Plain =
    std::conditional_t<kIsIntEnum<T>, int, std::conditional_t<kIsIntEnum<std::remove_pointer_t<T>>, int*, T>>;
template <class Result, class... Parameter>
auto plain(Result (*)(Parameter...)) -> Plain<Result> (*)(Plain<Parameter>...);

#define SAME_TYPE(member, symbol, ...) \
  static_assert(std::is_same_v<decltype(plain(&(symbol))), int (*)(__VA_ARGS__)>, #symbol);
AUTOTUNE_CUDA_FUNCTIONS(SAME_TYPE)
AUTOTUNE_NVRTC_FUNCTIONS(SAME_TYPE)

// A name that cuda.h redirects is an old ABI. The exception has the same type in both, and only the old name
// is in drivers before CUDA 12.8.
#define EXPANDED(symbol) #symbol
#define NOT_REDIRECTED(member, symbol, ...)                                                               \
  static_assert(                                                                                          \
      std::string_view(#symbol) == EXPANDED(symbol) || std::string_view(#symbol) == "cuEventElapsedTime", \
      #symbol);
AUTOTUNE_CUDA_FUNCTIONS(NOT_REDIRECTED)

static_assert(kAttributeL2Bytes == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
static_assert(kAttributeMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kAttributeMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kFunctionMaxDynamicShared == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kHostAllocDeviceMap == CU_MEMHOSTALLOC_DEVICEMAP);
static_assert(kPoolReleaseThreshold == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
static_assert(kStreamNonBlocking == CU_STREAM_NON_BLOCKING);
static_assert(kCaptureRelaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(sizeof(PoolProperties) == sizeof(CUmemPoolProps) &&
              alignof(PoolProperties) == alignof(CUmemPoolProps));
static_assert(offsetof(PoolProperties, handle_types) == offsetof(CUmemPoolProps, handleTypes));
static_assert(offsetof(PoolProperties, location_type) == offsetof(CUmemPoolProps, location.type));
static_assert(offsetof(PoolProperties, device) == offsetof(CUmemPoolProps, location.id));
static_assert(PoolProperties().allocation_type == CU_MEM_ALLOCATION_TYPE_PINNED);
static_assert(PoolProperties().location_type == CU_MEM_LOCATION_TYPE_DEVICE);
static_assert(kErrorOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
