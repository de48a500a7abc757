// Finds the CPU features of a library from what Clang has compiled.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "driver/toolchain/compile_job.h"

namespace clang {
class FrontendAction;
}  // namespace clang

namespace autotune::driver {

class FeatureFinder {
 public:
  // Compiles one of the library's units, and takes note of its features.
  std::unique_ptr<clang::FrontendAction> emit_object();
  // Once the job is linked.
  CompiledFeatures of_library(const CompileJob& job) const;

 private:
  class Action;

  std::set<std::string> allowed_;
  std::map<std::string, std::set<std::string>> of_function_;  // beyond those
};

}  // namespace autotune::driver
