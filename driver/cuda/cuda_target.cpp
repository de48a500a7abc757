#include "driver/cuda/cuda_target.h"

#include <algorithm>
#include <charconv>

#include "codegen/graph/names.h"
#include "driver/cuda/nvrtc.h"
#include "runtime/base/error.h"
#include "runtime/cuda/device.h"
#include "runtime/system/cpu.h"

namespace autotune::driver {
namespace {

// The 12 of "12 bytes smem", or 0.
double number_before(std::string_view text, std::string_view unit) {
  const std::size_t end = text.find(unit);
  if (end == std::string_view::npos || end == 0) return 0;
  std::int64_t number = 0;
  std::from_chars(text.data() + text.find_last_not_of("0123456789", end - 1) + 1, text.data() + end, number);
  return static_cast<double>(number);
}

}  // namespace

Target parse_cuda_target(std::string_view name) {
  std::string spelt(name);
  std::ranges::replace(spelt, '-', '_');
  int architecture = cuda::target_architecture(spelt);
  if (name != "cuda" && architecture == 0)
    bad_input("unknown target {}: use cuda, or an architecture such as cuda:sm_90",
              codegen::quote_name(name));

  Target target{.device = "cuda", .architecture = host_cpu().architecture};
  try {
    const cuda::GpuInfo gpu = cuda::gpu_info();
    target.model = gpu.name;
    if (architecture == 0) architecture = gpu.architecture;
  } catch (const Error& error) {
    if (architecture == 0)
      fail(ErrorKind::Unavailable, "{}. Without one, `compile --target cuda:sm_90` still works",
           error.what());
  }
  target.name = fmt::format("cuda:sm_{}", architecture);
  target.cuda = codegen::cuda_target(architecture);
  return target;
}

void require_gpu_for(const Target& target) {
  const cuda::GpuInfo gpu = cuda::gpu_info();
  if (gpu.architecture < target.cuda.architecture)
    fail(ErrorKind::Unavailable, "this machine cannot run {} code: its {} is sm_{}", target.name, gpu.name,
         gpu.architecture);
  if (!nvrtc_identity().empty() && nvrtc_info().major > gpu.driver_version / 1000) {
    fail(ErrorKind::Unavailable,
         "NVIDIA's driver is for CUDA {}, and cannot load what NVRTC {} compiles: update it, or set "
         "AUTOTUNE_NVRTC to "
         "an older libnvrtc.so",
         gpu.driver_version / 1000, nvrtc_info().major);
  }
}

void require_nvrtc_for(const Target& target) {
  const NvrtcInfo& nvrtc = nvrtc_info();
  if (std::ranges::count(nvrtc.architectures, target.cuda.architecture) == 0) {
    fail(ErrorKind::Unavailable, "NVRTC {}.{} cannot compile for sm_{}: it has {}", nvrtc.major, nvrtc.minor,
         target.cuda.architecture, nvrtc.architecture_list());
  }
}

std::string nvrtc_identity() {
  try {
    return fmt::format("NVRTC {}.{}", nvrtc_info().major, nvrtc_info().minor);
  } catch (const Error&) {
    return {};
  }
}

tuner::Resources read_resources(std::string_view report, std::span<const codegen::DeviceKernel> kernels) {
  constexpr std::string_view kHeading = "Compiling entry function '";
  tuner::Resources most;
  for (const codegen::DeviceKernel& kernel : kernels) {
    const std::size_t begin = report.find(fmt::format("{}{}'", kHeading, kernel.name));
    if (begin == std::string_view::npos || kernel.name.ends_with("_unaligned")) continue;
    const std::string_view own = report.substr(begin, report.find(kHeading, begin + 1) - begin);
    const auto note = [&](const char* name, double value) { most[name] = std::max(most[name], value); };
    note("registers", number_before(own, " registers"));
    note("block_registers", number_before(own, " registers") * kernel.threads);
    note("spill_bytes", number_before(own, " bytes spill stores"));
    note("stack_bytes", number_before(own, " bytes stack frame"));
    note("shared_bytes", number_before(own, " bytes smem") + kernel.shared_bytes);
  }
  return most;
}

std::string exceeded_limit(const tuner::Resources& resources, const codegen::CudaTarget& limits) {
  for (const auto& [name, limit] : {std::pair("shared_bytes", limits.shared_bytes_per_block),
                                    std::pair("block_registers", limits.registers_per_block)}) {
    if (const auto used = resources.find(name); used != resources.end() && used->second > limit)
      return fmt::format("{} is {}, and sm_{} allows {}", name, used->second, limits.architecture, limit);
  }
  return {};
}

}  // namespace autotune::driver
