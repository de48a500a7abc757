// The stages that a config's sources are printed from, as text.
#pragma once

#include <string>

#include "codegen/generator.h"

namespace autotune::codegen {

std::string stages_text(const Graph& graph, const CpuTarget& target, int threads, const Config& config);
std::string stages_text(const Graph& graph, const CudaTarget& target, const Config& config);

}  // namespace autotune::codegen
