#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "codegen/cuda/cuda_generator.h"

namespace autotune::codegen {

CudaTarget cuda_target(int architecture) {
  const auto devices = nlohmann::json::parse(
#include "cuda_devices.inc"
  );
  const std::string name = fmt::format("sm_{}", architecture);
  const nlohmann::json& limits = devices.at(devices.contains(name) ? name : "other");
  return {architecture, limits.at("multiprocessors"), limits.at("threads_per_block"),
          limits.at("registers_per_block"), limits.at("shared_bytes_per_block")};
}

}  // namespace autotune::codegen
