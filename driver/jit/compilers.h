// The compile workers of one job.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/jit/compile_job.h"
#include "driver/process/worker.h"

namespace autotune::driver {

struct CompilerInfo {
  bool built_in = false;  // the Clang worker, and not a compiler of the system's
  std::string program;    // empty if there is no compiler at all
  std::string identity;   // changes when the compiler does
};

// The Clang worker, or without it the system's `clang++` or `c++`. $AUTOTUNE_CXX names a compiler to use
// instead of either. Starts nothing.
CompilerInfo find_compiler();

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
