#include "runtime/device/cuda/driver_api.h"

#include <dlfcn.h>

#include "runtime/base/error.h"

namespace autotune::cuda {
namespace {

std::string describe_result(const DriverApi& driver, int result) {
  const char* name = nullptr;
  const char* text = nullptr;
  if (driver.error_name(result, &name) != 0 || driver.error_text(result, &text) != 0)
    return fmt::format("CUDA error {}", result);
  return fmt::format("{} ({})", text, name);
}

DriverApi load_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorKind::Unavailable, "no NVIDIA GPU: its driver, libcuda.so.1, is not installed ({})", dlerror());
  }
  const auto find = [&](const char* symbol) {
    void* address = dlsym(library, symbol);
    if (address == nullptr) fail(ErrorKind::Unavailable, "NVIDIA's driver is too old: it lacks {}", symbol);
    return address;
  };
  DriverApi driver;
#define AUTOTUNE_CUDA_FIND(member, symbol, ...) \
  driver.member = reinterpret_cast<decltype(driver.member)>(find(#symbol));
  AUTOTUNE_CUDA_FUNCTIONS(AUTOTUNE_CUDA_FIND)
#undef AUTOTUNE_CUDA_FIND
  if (const int result = driver.init(0))
    fail(ErrorKind::Unavailable, "no usable NVIDIA GPU: {}", describe_result(driver, result));
  return driver;
}

}  // namespace

const DriverApi& api() {
  static const DriverApi kDriver = load_driver();
  return kDriver;
}

void check(int result, const char* action) {
  if (result == 0) return;
  fail(result == kErrorOutOfMemory ? ErrorKind::Unavailable : ErrorKind::WorkFailed, "CUDA failed to {}: {}",
       action, describe_result(api(), result));
}

GpuInfo gpu_info(int ordinal) {
  const DriverApi& driver = api();
  const auto require = [&](int result) {
    if (result != 0)
      fail(ErrorKind::Unavailable, "no usable NVIDIA GPU: {}", describe_result(driver, result));
  };
  int count = 0;
  require(driver.device_count(&count));
  if (ordinal < 0 || ordinal >= count)
    fail(ErrorKind::Unavailable, "no NVIDIA GPU number {}: the driver shows {}", ordinal, count);
  int device = 0;
  require(driver.get_device(&device, ordinal));
  const auto attribute = [&](int which) {
    int value = 0;
    require(driver.device_attribute(&value, which, device));
    return value;
  };
  char name[256] = "";
  require(driver.device_name(name, sizeof name - 1, device));
  GpuInfo info{name, attribute(kAttributeMajor) * 10 + attribute(kAttributeMinor),
               attribute(kAttributeL2Bytes)};
  require(driver.driver_version(&info.driver_version));
  return info;
}

}  // namespace autotune::cuda
