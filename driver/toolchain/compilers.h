// The compile workers of one job.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/core/worker.h"
#include "driver/toolchain/compile_job.h"

namespace autotune::driver {

struct CompilerInfo {
  bool built_in = false;  // the Clang worker, and not a compiler of the system's
  std::string program;    // a path, or a device's name for its own compiler; empty if there is none
  std::string identity;   // changes when the compiler does
};

// The Clang worker, or without it the system's `clang++` or `c++`. $AUTOTUNE_CXX names a compiler to use
// instead of either. Starts nothing.
CompilerInfo find_compiler();

// Writes the headers that generated code includes under `folder`/include, and returns that path.
std::string write_embedded_headers(const std::string& folder);

class CompilerPool {
 public:
  // Starts one worker at once, to load while the first sources are written. Throws Unavailable.
  CompilerPool(const CompilerInfo& compiler, const std::string& scratch_folder);

  static int width();

  // One result for each job. A compiler that dies or hangs fails its job alone.
  std::vector<CompileResult> compile(std::span<const CompileJob> jobs, const Cancelled& cancelled);

 private:
  std::vector<CompileResult> compile_once(std::span<const CompileJob> jobs, const Cancelled& cancelled);

  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace autotune::driver
