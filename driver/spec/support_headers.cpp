#include "driver/spec/support_headers.h"

#include <fmt/core.h>

namespace autotune::driver {
namespace {

// Both C99 and C++11, since a spec may ask for either.
constexpr std::string_view kWrapper = R"(#pragma once
#include "autotune/kernel_abi.h"

#ifdef __cplusplus
// These become whatever a parameter's type is, which a knob may change.
struct AutotunePointer {
  void* address;
  template <class T> operator T*() const { return static_cast<T*>(address); }
};
template <class Held> struct AutotuneNumber {
  Held held;
  template <class T> operator T() const { return static_cast<T>(held); }
};
#define AUTOTUNE_EXTERN extern "C"
#define AUTOTUNE_POINTER(address) AutotunePointer{address}
#define AUTOTUNE_NUMBER(type, value) AutotuneNumber<type>{(type)(value)}
#else
#define AUTOTUNE_EXTERN extern
#define AUTOTUNE_POINTER(address) (address)
#define AUTOTUNE_NUMBER(type, value) (type)(value)
#endif

AUTOTUNE_EXTERN const AutotuneDeviceImage autotune_device_image;
AUTOTUNE_EXTERN const char* const autotune_device_entries[];

static __inline__ autotune_i64 at_min(autotune_i64 a, autotune_i64 b) { return a < b ? a : b; }
static __inline__ autotune_i64 at_max(autotune_i64 a, autotune_i64 b) { return a > b ? a : b; }
static __inline__ autotune_i64 at_floor_div(autotune_i64 a, autotune_i64 b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static __inline__ int at_position(const autotune_i64* values, int count, autotune_i64 wanted) {
  while (count-- > 0 && values[count] != wanted) {}
  return count;
}

static __inline__ int at_is_aligned(const void* address, autotune_i64 alignment) {
  return (__UINTPTR_TYPE__)address % alignment == 0;
}

// A tensor's place in the workspace. The last size of each shape is in bytes.
typedef struct AutotuneRoom {
  autotune_i64 at_offset, at_bytes, at_alignment, at_rank, at_is_padded;
  autotune_i64 at_given[AUTOTUNE_MOST_SIZES], at_own[AUTOTUNE_MOST_SIZES];
} AutotuneRoom;

static __inline__ int at_reserve(AutotuneRoom* room, autotune_i64* workspace_bytes) {
  autotune_i64 bytes = 1;
  for (int i = 0; i < room->at_rank; ++i) {
    if (room->at_own[i] < room->at_given[i] || __builtin_mul_overflow(bytes, room->at_own[i], &bytes)) return 0;
    room->at_is_padded |= room->at_own[i] != room->at_given[i];
  }
  room->at_bytes = bytes;
  room->at_offset = *workspace_bytes;
  *workspace_bytes += bytes + at_max(room->at_alignment, 64);
  return 1;
}

static __inline__ void* at_room_in(void* workspace, const AutotuneRoom* room) {
  const __UINTPTR_TYPE__ unit = at_max(room->at_alignment, 64);
  return (void*)(((__UINTPTR_TYPE__)workspace + room->at_offset + unit - 1) / unit * unit);
}

static __inline__ void at_copy_rows(char* tensor, char* copy, const AutotuneRoom* room, int is_inward) {
  const autotune_i64 last = room->at_rank - 1, bytes = room->at_given[last];
  autotune_i64 rows = 1;
  for (int i = 0; i < last; ++i) rows *= room->at_given[i];
  for (autotune_i64 row = 0; row < rows; ++row, tensor += bytes) {
    autotune_i64 offset = 0, step = room->at_own[last], rest = row;
    for (autotune_i64 i = last - 1; i >= 0; rest /= room->at_given[i], step *= room->at_own[i--])
      offset += rest % room->at_given[i] * step;
    __builtin_memcpy(is_inward ? copy + offset : tensor, is_inward ? tensor : copy + offset, bytes);
  }
}

// A tensor that lacks the kernel's alignment or padding goes through a copy.
static __inline__ void* at_copy_in(void* tensor, void* workspace, const AutotuneRoom* room) {
  if (!room->at_is_padded && at_is_aligned(tensor, room->at_alignment)) return tensor;
  void* const copy = at_room_in(workspace, room);
  if (room->at_is_padded) __builtin_memset(copy, 0, room->at_bytes);
  at_copy_rows((char*)tensor, (char*)copy, room, 1);
  return copy;
}

static __inline__ void at_copy_out(void* tensor, void* used, const AutotuneRoom* room) {
  if (used != tensor) at_copy_rows((char*)tensor, (char*)used, room, 0);
}

static __inline__ void at_set_needs(AutotuneKernelNeeds* needs, autotune_i64 workspace_bytes) {
  needs->workspace_bytes = workspace_bytes;
  needs->packed_bytes = 0;
}

static __inline__ autotune_i32 at_set_variable(const AutotuneKernelContext* context, const char* name,
                                               const void* from, autotune_i64 bytes) {
  return ((const AutotuneDevice*)context->device)->set_variable(context, &autotune_device_image, name, from, bytes);
}

// `sizes` has the grid, the block and the shared bytes.
static __inline__ autotune_i32 at_launch(const AutotuneKernelContext* context, int entry, const autotune_i64* sizes,
                                         void** parameters, const AutotuneParameter* kinds, int count) {
  autotune_i32 s[7];
  for (int i = 0; i < 7; ++i) {
    if (sizes[i] < (i < 3 || i == 6 ? 0 : 1) || sizes[i] > 0x7fffffff) return AUTOTUNE_KERNEL_BAD_TILING;
    s[i] = (autotune_i32)sizes[i];
  }
  if (s[0] == 0 || s[1] == 0 || s[2] == 0) return AUTOTUNE_KERNEL_OK;
  const AutotuneLaunch request = {&autotune_device_image, autotune_device_entries[entry], {s[0], s[1], s[2]},
                                  {s[3], s[4], s[5]}, s[6], parameters, kinds, count};
  return ((const AutotuneDevice*)context->device)->launch(context, &request);
}

static __inline__ autotune_i32 at_finish(const AutotuneKernelContext* context, autotune_i32 status) {
  const autotune_i32 finished = ((const AutotuneDevice*)context->device)->finish(context);
  return status != AUTOTUNE_KERNEL_OK ? status : finished;
}
)";

constexpr std::string_view kBareCuda = R"(#pragma once
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#include <__clang_cuda_builtin_vars.h>
#define AUTOTUNE_VECTORS(name, T)                         \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };      \
  struct name##3 { T x, y, z; };                          \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };
AUTOTUNE_VECTORS(float, float) AUTOTUNE_VECTORS(double, double) AUTOTUNE_VECTORS(int, int)
AUTOTUNE_VECTORS(uint, unsigned) AUTOTUNE_VECTORS(char, signed char) AUTOTUNE_VECTORS(uchar, unsigned char)
AUTOTUNE_VECTORS(short, short) AUTOTUNE_VECTORS(ushort, unsigned short)
)";

// NVRTC has the functions built in, and lacks only the headers with their types and macros. The types are
// those of the toolkit's own <cuda/std/cstdint>, which declares them again.
constexpr std::string_view kStandardNames = R"(#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
typedef long long intptr_t;
typedef unsigned long long uintptr_t;
typedef unsigned uint;
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t; using ::ptrdiff_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t; using ::size_t;
using ::abs; using ::fabs; using ::sqrt; using ::exp; using ::log; using ::pow; using ::sin; using ::cos;
using ::tanh; using ::erf; using ::floor; using ::ceil; using ::fmin; using ::fmax; using ::fma;
using ::min; using ::max; using ::memcpy; using ::memset; using ::printf;
}
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295U
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define FLT_MAX 3.402823466e+38F
#define FLT_MIN 1.175494351e-38F
#define FLT_EPSILON 1.192092896e-07F
#define DBL_MAX 1.7976931348623157e+308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.220446049250313e-16
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define M_PI 3.14159265358979323846
)";

constexpr std::string_view kStandardHeaders[] = {"assert", "float", "limits", "math",  "stddef",
                                                 "stdint", "stdio", "stdlib", "string"};

}  // namespace

std::map<std::string, std::string> support_headers(bool is_cuda) {
  std::map<std::string, std::string> headers;
  headers.emplace(kWrapperHeader,
                  fmt::format("#define AUTOTUNE_MOST_SIZES {}\n{}", codegen::kMaxRank, kWrapper));
  if (!is_cuda) return headers;
  headers.emplace(kBareCudaHeader, kBareCuda);
  headers.emplace("autotune/standard_names.h", kStandardNames);
  const auto stand_in = [&](const std::string& name, std::string_view for_nvrtc) {
    headers[fmt::format("{}/{}", kStandInFolder, name)] = fmt::format(
        "#ifdef __CUDACC_RTC__\n{1}#else\n#if __has_include_next(<{0}>)\n#include_next "
        "<{0}>\n#endif\n#endif\n",
        name, for_nvrtc);
  };
  constexpr std::string_view kIncludeNames = "#include \"autotune/standard_names.h\"\n";
  for (const std::string_view stem : kStandardHeaders) {
    stand_in(fmt::format("{}.h", stem), kIncludeNames);
    stand_in(fmt::format("c{}", stem), kIncludeNames);
  }
  stand_in("algorithm", kIncludeNames);
  stand_in("texture_fetch_functions.h", "");
  return headers;
}

}  // namespace autotune::driver
