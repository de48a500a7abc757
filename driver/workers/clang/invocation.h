// Runs Clang in this process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "driver/spec/declarations.h"

namespace clang {
class DiagnosticConsumer;
class FrontendAction;
}  // namespace clang

namespace autotune::driver {

// `arguments` are those of clang++. False if there was an error.
bool run_clang(const std::vector<std::string>& arguments, std::unique_ptr<clang::FrontendAction> action,
               clang::DiagnosticConsumer& diagnostics);

Inspection inspect_with_clang(const InspectJob& job);

}  // namespace autotune::driver
