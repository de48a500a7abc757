// The compile worker: Clang and LLD as libraries. No other folder includes LLVM's headers.
#include <clang/Basic/FileManager.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Tooling/Tooling.h>
#include <llvm/Support/TargetSelect.h>
#include <malloc.h>

#include <filesystem>

#include "driver/core/message.h"
#include "driver/core/serve.h"
#include "driver/toolchain/compile_job.h"
#include "driver/workers/clang/advice.h"
#include "driver/workers/clang/features.h"
#include "driver/workers/clang/invocation.h"

namespace autotune::driver {
namespace {

constexpr std::int64_t kCompilerMemoryBytes = std::int64_t{4} << 30;

// Of Clang's own headers. A worker that holds LLVM has them beside it.
std::string resource_folder() {
  const std::filesystem::path folder = AUTOTUNE_CLANG_RESOURCE_DIR;
  return folder.is_absolute() ? folder : std::filesystem::canonical("/proc/self/exe").parent_path() / folder;
}

bool compile_with_clang(const CompileUnit& unit, FeatureFinder& features, llvm::raw_ostream& messages) {
  std::vector<std::string> arguments = {"-ferror-limit=5"};
  arguments.insert(arguments.end(), unit.flags.begin(), unit.flags.end());
  arguments.insert(arguments.end(), {"-c", unit.source, "-o", unit.object});
  clang::TextDiagnosticPrinter printer(messages, new clang::DiagnosticOptions);
  return run_clang(arguments, features.emit_object(), printer);
}

std::string answer_with_clang(std::string_view request) {
  const auto job = decode<CompileJob>(request);
  CompileResult result;
  llvm::raw_string_ostream messages(result.diagnostics);
  if (job.has_all_headers) forget_header_variables();
  FeatureFinder features;
  const auto compiles = [&](const CompileUnit& unit) { return compile_with_clang(unit, features, messages); };
  result.ok = llvm::all_of(job.units, compiles) && link_with_lld(job, messages);
  if (result.ok) result.features = features.of_library(job);
  if (!result.ok) add_what_to_install(result.diagnostics);
  return encode(result);
}

std::string answer_inspection(std::string_view request) {
  Inspection found = inspect_with_clang(decode<InspectJob>(request));
  add_what_to_install(found.errors);
  return encode(found);
}

std::string answer_reads(std::string_view request) {
  const auto job = decode<ReadJob>(request);
  forget_header_variables();  // the job's flags name their folders
  Reads reads;
  find_headers(job, reads);
  find_libraries(job, reads);
  return encode(reads);
}

}  // namespace

bool run_clang(const std::vector<std::string>& arguments, std::unique_ptr<clang::FrontendAction> action,
               clang::DiagnosticConsumer& diagnostics, llvm::vfs::FileSystem* file_system) {
  std::vector<std::string> command = {std::string(AUTOTUNE_LLVM_ROOT) + "/bin/clang++", "-resource-dir",
                                      resource_folder(), "-fno-caret-diagnostics"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const auto files = llvm::makeIntrusiveRefCnt<clang::FileManager>(clang::FileSystemOptions(), file_system);
  clang::tooling::ToolInvocation invocation(std::move(command), std::move(action), files.get());
  invocation.setDiagnosticConsumer(&diagnostics);
  return invocation.run() && diagnostics.getNumErrors() == 0;
}

}  // namespace autotune::driver

int main(int argc, char** argv) {
  // Each compile would otherwise hand its heap back, and the next would fault it in again.
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::InitializeNativeTargetAsmParser();
  // Either kind of machine builds for the other.
  for (const auto initialize :
       {LLVMInitializeX86TargetInfo, LLVMInitializeX86Target, LLVMInitializeX86TargetMC,
        LLVMInitializeX86AsmPrinter, LLVMInitializeX86AsmParser, LLVMInitializeAArch64TargetInfo,
        LLVMInitializeAArch64Target, LLVMInitializeAArch64TargetMC, LLVMInitializeAArch64AsmPrinter,
        LLVMInitializeAArch64AsmParser})
    initialize();
  llvm::InitializeNativeTargetDisassembler();
  using namespace autotune::driver;
  limit_memory_growth(kCompilerMemoryBytes);
  const std::string_view role = argc > 1 ? argv[1] : "";
  serve(argc > 2 ? argv[2] : "", role == kInspectRole ? answer_inspection
                                 : role == kReadRole  ? answer_reads
                                                      : answer_with_clang);
}
