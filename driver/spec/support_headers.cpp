#include "driver/spec/support_headers.h"

#include <fmt/core.h>

namespace autotune::driver {
namespace {

// C++11, since a spec may ask for that.
constexpr std::string_view kWrapper = R"(#pragma once
#include "autotune/kernel_abi.h"

extern "C" const AutotuneDeviceImage autotune_device_image;
extern "C" const char autotune_device_entry[];

namespace autotune_wrapper {

// These become whatever a parameter's type is, which a knob may change.
struct Pointer {
  void* address;
  template <class T> operator T*() const { return static_cast<T*>(address); }
};
template <class Held> struct Number {
  Held held;
  template <class T> operator T() const { return static_cast<T>(held); }
};

template <int Count> int position(const autotune_i64 (&values)[Count], autotune_i64 wanted) {
  for (int i = 0; i < Count; ++i) {
    if (values[i] == wanted) return i;
  }
  return -1;
}

inline bool is_aligned(const void* address, autotune_i64 alignment) {
  return reinterpret_cast<__UINTPTR_TYPE__>(address) % alignment == 0;
}

inline void* aligned_at(void* workspace, autotune_i64 offset, autotune_i64 alignment) {
  const auto address = reinterpret_cast<__UINTPTR_TYPE__>(workspace) + offset;
  return reinterpret_cast<void*>((address + alignment - 1) / alignment * alignment);
}

// A tensor that lacks the kernel's alignment goes through a copy.
inline void* copy_in(void* tensor, void* room, autotune_i64 bytes, autotune_i64 alignment) {
  return is_aligned(tensor, alignment) ? tensor : __builtin_memcpy(room, tensor, bytes);
}
inline void copy_out(void* tensor, const void* used, autotune_i64 bytes) {
  if (used != tensor) __builtin_memcpy(tensor, used, bytes);
}

inline void set_needs(AutotuneKernelNeeds* needs, autotune_i64 workspace_bytes) { *needs = {workspace_bytes, 0}; }

inline autotune_i32 set_variable(const AutotuneKernelContext* context, const char* name, const void* from,
                                 autotune_i64 bytes) {
  return static_cast<const AutotuneDevice*>(context->device)
      ->set_variable(context, &autotune_device_image, name, from, bytes);
}

// `sizes` has the grid, the block and the shared bytes.
inline autotune_i32 launch(const AutotuneKernelContext* context, const autotune_i64 (&sizes)[7], void** parameters) {
  autotune_i32 s[7];
  for (int i = 0; i < 7; ++i) {
    if (sizes[i] < (i < 6 ? 1 : 0) || sizes[i] > 0x7fffffff) return AUTOTUNE_KERNEL_BAD_TILING;
    s[i] = static_cast<autotune_i32>(sizes[i]);
  }
  const AutotuneLaunch request = {
      &autotune_device_image, autotune_device_entry, {s[0], s[1], s[2]}, {s[3], s[4], s[5]}, s[6], parameters};
  return static_cast<const AutotuneDevice*>(context->device)->launch(context, &request);
}

}  // namespace autotune_wrapper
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

// NVRTC has the functions built in, and lacks only the headers with their types and macros.
constexpr std::string_view kStandardNames = R"(#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;
typedef long intptr_t;
typedef unsigned long uintptr_t;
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
  headers.emplace(kWrapperHeader, kWrapper);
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
