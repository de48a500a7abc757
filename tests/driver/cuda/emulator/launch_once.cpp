// Runs a static op's library once on zeros, and judges nothing, so that the emulator can sample a large grid.
#include <vector>

#include "runtime/device/cuda/gpu.h"
#include "runtime/load/library.h"

int main(int /*count*/, char** arguments) {
  using namespace autotune;
  constexpr std::size_t kMostTensors = 16,
                        kTensorBytes = std::size_t{1} << 30;  // untouched pages cost nothing
  const KernelLibrary library(arguments[1]);
  const auto gpu = std::make_shared<cuda::Gpu>(0);
  std::vector<DeviceBuffer> buffers;
  std::vector<void*> addresses;
  while (addresses.size() <= kMostTensors)
    addresses.push_back(buffers.emplace_back(gpu, kTensorBytes).data());
  const Device::Current current(*gpu);
  const int status = library.run(addresses.data(), library.tiling({}, {}).data(), addresses.back(), nullptr,
                                 gpu->context({}, 1), 1);
  gpu->wait(nullptr);
  return status;
}
