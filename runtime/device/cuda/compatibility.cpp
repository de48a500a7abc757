#include "runtime/device/cuda/compatibility.h"

#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cuda {
namespace {

std::string_view word_after(std::string_view text, std::string_view mark) {
  const std::size_t at = text.find(mark);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + mark.size());
  return text.substr(0, text.find_first_of(",\n"));
}

}  // namespace

std::optional<Architecture> Architecture::parse(std::string_view text) {
  const char suffix = text.ends_with('a') || text.ends_with('f') ? text.back() : '\0';
  const int number = parse_number<int>(text.substr(0, text.size() - (suffix != 0 ? 1 : 0))).value_or(0);
  return number > 0 ? std::optional(Architecture{number, suffix}) : std::nullopt;
}

std::optional<Architecture> Architecture::of_target(std::string_view target) {
  constexpr std::string_view kPrefix = "cuda:sm_";
  return target.starts_with(kPrefix) ? parse(target.substr(kPrefix.size())) : std::nullopt;
}

std::string Architecture::name() const {
  return fmt::format("sm_{}{}", number, std::string_view(&suffix, suffix != 0 ? 1 : 0));
}

bool Architecture::runs_on(int gpu) const {
  return suffix == 'a' ? gpu == number : gpu >= number && (suffix == 0 || !needs_ptx_on(gpu));
}

CodeOrigin CodeOrigin::of_ptx(std::string_view bytes) {
  const std::string_view release = word_after(bytes, "// Cuda compilation tools, release ");
  const std::size_t dot = release.find('.');
  return {Architecture::parse(word_after(bytes, "\n.target sm_")).value_or(Architecture{}),
          1000 * parse_number<int>(release.substr(0, dot)).value_or(0) +
              10 * parse_number<int>(release.substr(dot + 1)).value_or(0)};
}

void require_compatible(const CodeOrigin& code, const GpuInfo& gpu) {
  if (!code.architecture.runs_on(gpu.architecture)) {
    fail(ErrorKind::Unavailable, "{0} code does not run here, as the {1} is sm_{2}: tune for cuda:sm_{2}",
         code.architecture.name(), gpu.name, gpu.architecture);
  }
  // Machine code loads on any driver of its major version, and PTX only on one that is as new.
  const bool needs_ptx = code.architecture.needs_ptx_on(gpu.architecture);
  if (gpu.driver_version < (needs_ptx ? code.cuda_version : code.cuda_version / 1000 * 1000)) {
    fail(ErrorKind::Unavailable,
         "NVIDIA's driver is for CUDA {0}, and cannot load {1} from NVRTC {2}: update it, or tune with "
         "AUTOTUNE_NVRTC set to an NVRTC of {0} or earlier",
         version_text(gpu.driver_version), needs_ptx ? "PTX" : "machine code",
         version_text(code.cuda_version));
  }
}

std::string version_text(int cuda_version) {
  return fmt::format("{}.{}", cuda_version / 1000, cuda_version % 1000 / 10);
}

}  // namespace autotune::cuda
