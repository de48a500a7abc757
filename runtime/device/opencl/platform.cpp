#include <dlfcn.h>

#include <array>
#include <vector>

#include "runtime/base/error.h"
#include "runtime/device/opencl/opencl.h"
#include "runtime/system/environment.h"
#include "runtime/text/words.h"

namespace autotune::opencl {
namespace {

constexpr cl_uint kMostListed = 64;

std::vector<cl_device_id> devices_of_type(const Platform& loaded, cl_device_type type) {
  std::array<cl_platform_id, kMostListed> platforms{};
  loaded.clGetPlatformIDs(kMostListed, platforms.data(), nullptr);
  std::vector<cl_device_id> found;
  for (cl_platform_id one : platforms) {
    std::array<cl_device_id, kMostListed> devices{};
    if (one != nullptr) loaded.clGetDeviceIDs(one, type, kMostListed, devices.data(), nullptr);
    for (cl_device_id device : devices) {
      if (device != nullptr) found.push_back(device);
    }
  }
  return found;
}

cl_device_id choose_device(const Platform& loaded) {
  const std::string wanted = environment_variable("AUTOTUNE_OPENCL_DEVICE");
  std::vector<cl_device_id> devices = devices_of_type(loaded, CL_DEVICE_TYPE_GPU);
  if (devices.empty() || !wanted.empty()) devices = devices_of_type(loaded, CL_DEVICE_TYPE_ALL);
  if (devices.empty()) fail(ErrorKind::Unavailable, "OpenCL has no device: install a driver, such as PoCL");
  const int index = wanted.empty() ? 0 : parse_number<int>(wanted).value_or(-1);
  if (index < 0 || index >= std::ssize(devices))
    fail(ErrorKind::Unavailable, "AUTOTUNE_OPENCL_DEVICE must be from 0 to {}", devices.size() - 1);
  return devices[index];
}

Platform open_platform() {
  void* const library = dlopen("libOpenCL.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) fail(ErrorKind::Unavailable, "OpenCL was not found: {}", dlerror());
  const auto find = [&](const char* name) {
    void* const address = dlsym(library, name);
    if (address == nullptr) fail(ErrorKind::Unavailable, "this OpenCL lacks {}", name);
    return address;
  };
  Platform loaded;
#define AUTOTUNE_OPENCL_FIND(name) loaded.name = reinterpret_cast<decltype(loaded.name)>(find(#name));
  AUTOTUNE_OPENCL_FUNCTIONS(AUTOTUNE_OPENCL_FIND)
#undef AUTOTUNE_OPENCL_FIND
  loaded.device = choose_device(loaded);
  for (const cl_device_info part : {CL_DEVICE_NAME, CL_DRIVER_VERSION}) {
    std::array<char, 1024> text{};
    loaded.clGetDeviceInfo(loaded.device, part, text.size() - 1, text.data(), nullptr);
    loaded.model.append(loaded.model.empty() ? "" : ", driver ").append(text.data());
  }
  cl_int status = CL_SUCCESS;
  loaded.context = loaded.clCreateContext(nullptr, 1, &loaded.device, nullptr, nullptr, &status);
  if (status == CL_SUCCESS)
    loaded.queue =
        loaded.clCreateCommandQueue(loaded.context, loaded.device, CL_QUEUE_PROFILING_ENABLE, &status);
  if (status != CL_SUCCESS)
    fail(ErrorKind::Unavailable, "cannot open {}: OpenCL's error {}", loaded.model, status);
  return loaded;
}

}  // namespace

const Platform& platform() {
  static const Platform kPlatform = open_platform();
  return kPlatform;
}

void check_status(cl_int status, const char* what) {
  if (status == CL_SUCCESS) return;
  const bool is_of_block = status == CL_INVALID_WORK_GROUP_SIZE || status == CL_INVALID_WORK_ITEM_SIZE;
  fail(ErrorKind::WorkFailed, "cannot {}: OpenCL's error {}{}", what, status,
       is_of_block ? ", which says that the device or the kernel does not allow this block" : "");
}

}  // namespace autotune::opencl
