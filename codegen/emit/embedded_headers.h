// The headers that generated code includes, as they stood when the tool was built.
#pragma once

#include <span>
#include <string_view>

namespace autotune::codegen {

struct EmbeddedHeader {
  std::string_view path;  // as written in an #include: "autotune/kernel_abi.h"
  std::string_view text;
};

std::span<const EmbeddedHeader> embedded_headers();

}  // namespace autotune::codegen
