#include "runtime/device/device_kinds.h"

#include <algorithm>
#include <array>

#include "runtime/base/error.h"
#include "runtime/device/cuda/gpu.h"
#include "runtime/device/opencl/opencl.h"
#include "runtime/text/words.h"

namespace autotune {
namespace {

constexpr std::array kDeviceKinds = {&kHostKind, &cuda::kGpuKind, &opencl::kOpenClKind};

}  // namespace

const DeviceKind& device_kind(std::string_view name) {
  const auto* found = std::ranges::find(kDeviceKinds, name, &DeviceKind::name);
  if (found == kDeviceKinds.end()) fail(ErrorKind::Unavailable, "there is no device {}", quote_name(name));
  return **found;
}

const DeviceKind* find_device_kind(int dlpack_type) {
  const auto* found = std::ranges::find(kDeviceKinds, dlpack_type, &DeviceKind::dlpack_type);
  return found == kDeviceKinds.end() ? nullptr : *found;
}

}  // namespace autotune
