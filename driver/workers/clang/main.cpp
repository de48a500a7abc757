// The compile worker: Clang and LLD as libraries. No other file includes LLVM's headers.
#include <clang/Basic/FileManager.h>
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Tooling/Tooling.h>
#include <dlfcn.h>
#include <link.h>
#include <lld/Common/Driver.h>
#include <llvm/Support/TargetSelect.h>
#include <malloc.h>

#include "driver/jit/compile_job.h"
#include "driver/process/message.h"
#include "driver/process/serve.h"

LLD_HAS_DRIVER(elf)

namespace autotune::driver {
namespace {

constexpr std::int64_t kCompilerMemoryBytes = std::int64_t{4} << 30;

bool compile_with_clang(const CompileUnit& unit, llvm::raw_ostream& messages) {
  std::vector<std::string> command = {std::string(AUTOTUNE_LLVM_ROOT) + "/bin/clang++", "-resource-dir",
                                      AUTOTUNE_CLANG_RESOURCE_DIR, "-fno-caret-diagnostics",
                                      "-ferror-limit=5"};
  command.insert(command.end(), unit.flags.begin(), unit.flags.end());
  command.insert(command.end(), {"-c", unit.source, "-o", unit.object});

  const auto files = llvm::makeIntrusiveRefCnt<clang::FileManager>(clang::FileSystemOptions());
  clang::TextDiagnosticPrinter printer(messages, new clang::DiagnosticOptions);
  clang::tooling::ToolInvocation invocation(std::move(command), std::make_unique<clang::EmitObjAction>(),
                                            files.get());
  invocation.setDiagnosticConsumer(&printer);
  return invocation.run() && printer.getNumErrors() == 0;
}

// Linking against the libraries that this process runs with needs no development package.
std::string loaded_library_path(const char* name) {
  void* handle = dlopen(name, RTLD_LAZY);
  link_map* map = nullptr;
  return handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name
                                                                                             : name;
}

bool link_with_lld(const CompileJob& job, llvm::raw_ostream& messages) {
  std::vector<std::string> command = {"ld.lld",         "-shared",     "-z",
                                      "defs",           "-z",          "noexecstack",
                                      "--threads=1",    "--as-needed", "--allow-shlib-undefined",
                                      "--eh-frame-hdr", "-o",          job.library};
  for (const CompileUnit& unit : job.units) command.push_back(unit.object);
  if (job.link_cxx_library) {
    for (const char* name : {"libstdc++.so.6", "libgcc_s.so.1"}) command.push_back(loaded_library_path(name));
  }
  for (const char* name : {"libm.so.6", "libc.so.6"}) command.push_back(loaded_library_path(name));

  std::vector<const char*> arguments;
  arguments.reserve(command.size());
  for (const std::string& argument : command) arguments.push_back(argument.c_str());
  const lld::Result result = lld::lldMain(arguments, messages, messages, {{lld::Gnu, &lld::elf::link}});
  if (!result.canRunAgain) std::abort();  // LLD's state is spoilt, so the driver must replace us
  return result.retCode == 0;
}

std::string answer_with_clang(std::string_view request) {
  const auto job = decode<CompileJob>(request);
  CompileResult result;
  llvm::raw_string_ostream messages(result.diagnostics);
  const auto compiles = [&](const CompileUnit& unit) { return compile_with_clang(unit, messages); };
  result.ok = llvm::all_of(job.units, compiles) && link_with_lld(job, messages);
  return encode(result);
}

}  // namespace
}  // namespace autotune::driver

int main(int argc, char** argv) {
  // Each compile would otherwise hand its heap back, and the next would fault it in again.
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  llvm::InitializeNativeTargetAsmParser();
  autotune::driver::limit_memory_growth(autotune::driver::kCompilerMemoryBytes);
  autotune::driver::serve(argc > 2 ? argv[2] : "", autotune::driver::answer_with_clang);
}
