#include "driver/toolchain/cuda/cuda_toolchain.h"

#include <algorithm>

#include "codegen/cuda/cuda_generator.h"
#include "driver/toolchain/cuda/nvrtc.h"
#include "runtime/base/error.h"
#include "runtime/device/cuda/compatibility.h"
#include "runtime/system/cpu.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

// The 12 of "12 bytes smem", or 0.
double number_before(std::string_view text, std::string_view unit) {
  if (text.find(unit) == std::string_view::npos) return 0;
  text = text.substr(0, text.find(unit));
  return parse_number<double>(text.substr(text.find_last_not_of("0123456789") + 1)).value_or(0);
}

bool sets_standard(const std::string& flag) {
  return flag.starts_with("-std=") || flag.starts_with("--std=");
}

// Takes each -arch out of the flags, and returns their values.
Flags take_architectures(Flags& flags) {
  Flags names;
  for (auto flag = flags.begin(); flag != flags.end();) {
    const std::string key = flag->substr(0, flag->find('='));
    if (key != "-arch" && key != "--gpu-architecture") {
      ++flag;
      continue;
    }
    const bool is_two_words = key == *flag && flag + 1 != flags.end();
    names.push_back(is_two_words ? flag[1] : flag->substr(flag->find('=') + 1));
    flag = flags.erase(flag, flag + (is_two_words ? 2 : 1));
  }
  return names;
}

class CudaToolchain final : public Toolchain {
 public:
  explicit CudaToolchain(cuda::Architecture architecture)
      : Toolchain({.kernel_suffix = "cu", .device_compiler = "nvrtc", .device_part_suffix = "cubin"}),
        architecture_(architecture),
        limits_(codegen::cuda_target(architecture.number)) {}

  void require_runnable() const override {
    const bool compiles = !device_compiler_identity().empty();
    const int version = compiles ? 1000 * nvrtc_info().major + 10 * nvrtc_info().minor : 0;
    cuda::require_compatible({architecture_, version}, cuda::gpu_info());
  }

  // A plain architecture is the least that the source needs. One with a suffix is the only one that will do.
  std::optional<std::string> target_asked_by(const Flags& options) const override {
    std::optional<cuda::Architecture> asked;
    Flags others = options;
    for (const std::string& name : take_architectures(others)) {
      if (name == "native" || name.starts_with("all")) continue;
      asked = cuda::Architecture::parse(name.substr(name.find('_') + 1));
      if (!asked) bad_input("{} is no architecture: write one such as -arch=sm_90", quote_name(name));
    }
    if (!asked) return std::nullopt;
    if (!asked->runs_on(architecture_.number)) {
      bad_input("the options ask for {0}, and the target is {1}: use the target cuda:{0}, or remove -arch",
                asked->name(), architecture_.name());
    }
    if (asked->suffix == 0 || architecture_.suffix == 'a') return std::nullopt;
    return "cuda:" + cuda::Architecture{architecture_.number, asked->suffix}.name();
  }

  std::unique_ptr<codegen::Generator> generator(const codegen::Graph& graph,
                                                codegen::GeneratorOptions options) const override {
    if (options.same_bits) bad_input("--same-bits is for CPU targets only");
    return codegen::make_cuda_generator(graph, limits_, std::move(options));
  }

  FloorSources floor(const FloorWork& work) const override { return cuda_floor(work); }

  void require_device_compiler() const override {
    const NvrtcInfo& nvrtc = nvrtc_info();
    if (std::ranges::count(nvrtc.architectures, limits_.architecture) == 0) {
      fail(ErrorKind::Unavailable, "NVRTC {}.{} cannot compile for sm_{}: it has {}", nvrtc.major,
           nvrtc.minor, limits_.architecture, nvrtc.architecture_list());
    }
    if (architecture_.suffix == 'f' && std::pair(nvrtc.major, nvrtc.minor) < std::pair(12, 9))
      fail(ErrorKind::Unavailable, "{} needs NVRTC 12.9 or later: set AUTOTUNE_NVRTC", architecture_.name());
  }

  std::string device_compiler_identity() const override {
    try {
      return fmt::format("NVRTC {}.{}", nvrtc_info().major, nvrtc_info().minor);
    } catch (const Error&) {
      return {};
    }
  }

  Flags device_flags(const Flags& includes, const Flags& given, const Flags& options) const override {
    Flags own = given;
    // The lowering has already contracted what may be: `x * s - max` as one FMA would break a softmax.
    if (own.empty()) own = {"--std=c++17", "--fmad=false", "--device-as-default-execution-space", "-w"};
    if (std::ranges::any_of(options, sets_standard)) std::erase_if(own, sets_standard);
    Flags flags = includes;
    flags.insert(flags.end(), own.begin(), own.end());
    // NVRTC always optimises, and refuses to be told so.
    std::ranges::copy_if(options, std::back_inserter(flags),
                         [](const std::string& option) { return !option.starts_with("-O"); });
    take_architectures(flags);  // the target has taken them up
    flags.insert(flags.begin(), "--gpu-architecture=" + architecture_.name());
    return flags;
  }

  // The most of any kernel that is timed, which the unaligned fallbacks are not.
  tuner::Resources inspect(std::string_view report,
                           std::span<const codegen::DeviceKernel> kernels) const override {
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

  std::string exceeded_limit(const tuner::Resources& resources) const override {
    for (const auto& [name, limit] : {std::pair("shared_bytes", limits_.shared_bytes_per_block),
                                      std::pair("block_registers", limits_.registers_per_block)}) {
      if (const auto used = resources.find(name); used != resources.end() && used->second > limit)
        return fmt::format("{} is {}, and sm_{} allows {}", name, used->second, limits_.architecture, limit);
    }
    return {};
  }

 private:
  cuda::Architecture architecture_;
  codegen::CudaTarget limits_;
};

Target parse_cuda_target(const std::string& name) {
  std::string spelt = name;
  std::ranges::replace(spelt, '-', '_');
  std::optional<cuda::Architecture> architecture = cuda::Architecture::of_target(spelt);
  if (name != "cuda" && !architecture)
    bad_input("unknown target {}: use cuda, or an architecture such as cuda:sm_90", quote_name(name));
  if (architecture && architecture->suffix != 0 &&
      architecture->number < (architecture->suffix == 'a' ? 90 : 100))
    bad_input("there is no {}: suffixes start at cuda:sm_90a and cuda:sm_100f", architecture->name());

  Target target{.device = "cuda", .architecture = host_cpu().architecture};
  try {
    const cuda::GpuInfo gpu = cuda::gpu_info();
    target.model = gpu.name;
    if (!architecture) architecture = {gpu.architecture};
  } catch (const Error& error) {
    if (!architecture)
      fail(ErrorKind::Unavailable, "{}. Without one, `compile --target cuda:sm_90` still works",
           error.what());
  }
  target.name = "cuda:" + architecture->name();
  target.toolchain = std::make_shared<CudaToolchain>(*architecture);
  return target;
}

Diagnosis diagnose_nvrtc() {
  try {
    const NvrtcInfo& nvrtc = nvrtc_info();
    return {"nvrtc", true,
            fmt::format("{}.{}, in {}; {}", nvrtc.major, nvrtc.minor, nvrtc.path, nvrtc.architecture_list())};
  } catch (const Error& error) {
    return {"nvrtc", false, error.what(), "it comes with the CUDA toolkit; CPU targets do not need it",
            false};
  }
}

Diagnosis diagnose_gpu() {
  try {
    const cuda::GpuInfo gpu = cuda::gpu_info();
    require_runnable(parse_target("cuda"));
    return {"gpu", true,
            fmt::format("{}, sm_{}, with a driver for CUDA {}", gpu.name, gpu.architecture,
                        cuda::version_text(gpu.driver_version))};
  } catch (const Error& error) {
    return {"gpu", false, error.what(), "it takes a GPU and NVIDIA's driver; CPU targets need neither",
            false};
  }
}

}  // namespace

const TargetKind kCudaTargets = {"cuda",
                                 "CUDA",
                                 "cuda or cuda:sm_90",
                                 parse_cuda_target,
                                 [] { return std::vector{diagnose_nvrtc(), diagnose_gpu()}; },
                                 run_nvrtc};

}  // namespace autotune::driver
