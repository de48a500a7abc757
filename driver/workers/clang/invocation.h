// Runs Clang and LLD in this process.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "driver/spec/declarations.h"
#include "driver/spec/reads.h"
#include "driver/toolchain/compile_job.h"

namespace clang {
class DiagnosticConsumer;
class FrontendAction;
}  // namespace clang

namespace llvm {
class raw_ostream;
namespace vfs {
class FileSystem;
}  // namespace vfs
}  // namespace llvm

namespace autotune::driver {

// `arguments` are those of clang++. False if there was an error.
bool run_clang(const std::vector<std::string>& arguments, std::unique_ptr<clang::FrontendAction> action,
               clang::DiagnosticConsumer& diagnostics, llvm::vfs::FileSystem* file_system = nullptr);
bool link_with_lld(const CompileJob& job, llvm::raw_ostream& messages);

Inspection inspect_with_clang(const InspectJob& job);

void find_headers(const ReadJob& job, Reads& reads);
void find_libraries(const ReadJob& job, Reads& reads);

}  // namespace autotune::driver
