// Which GPUs and drivers can run which device code.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "runtime/device/cuda/driver_api.h"

namespace autotune::cuda {

struct Architecture {
  int number = 0;   // 90 for sm_90
  char suffix = 0;  // 'a' ties code to this number, and 'f' to its major version

  // Of "90" or "90a".
  static std::optional<Architecture> parse(std::string_view text);
  // Of "cuda:sm_90a".
  static std::optional<Architecture> of_target(std::string_view target);
  std::string name() const;  // "sm_90a"
  bool runs_on(int gpu) const;
  // Machine code serves one major version. For a later one, the driver compiles the PTX.
  bool needs_ptx_on(int gpu) const { return number / 10 != gpu / 10; }

  friend auto operator<=>(const Architecture&, const Architecture&) = default;
};

struct CodeOrigin {
  Architecture architecture;
  int cuda_version = 0;  // of its compiler: 13000 for 13.0

  // From the header of the PTX, which may lie anywhere in `bytes`.
  static CodeOrigin of_ptx(std::string_view bytes);
};

// Throws Unavailable, saying what to do.
void require_compatible(const CodeOrigin& code, const GpuInfo& gpu);

std::string version_text(int cuda_version);  // "13.0"

}  // namespace autotune::cuda
