// The device that code is built for.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "codegen/generator.h"

namespace autotune::driver {

struct Target {
  std::string name;    // "cpu", "cpu:x86-64-v3", "cuda:sm_90"
  std::string device;  // "cpu" or "cuda"
  std::string architecture;
  std::vector<std::string> features;  // all that the code may use, sorted
  codegen::CpuTarget cpu;
  std::vector<std::string> compiler_flags;
  std::string model;  // of this machine's CPU or GPU; empty if it has no GPU
  codegen::CudaTarget cuda;

  bool is_cuda() const { return device == "cuda"; }
};

// An empty name is this machine's CPU. Throws BadInput for an unknown name, and Unavailable for `cuda`
// with no GPU.
Target parse_target(std::string_view name);

// Throws Unavailable, naming what this machine lacks.
void require_runnable(const Target& target);

}  // namespace autotune::driver
