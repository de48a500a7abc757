// The compile worker: Clang and LLD as libraries. No other folder includes LLVM's headers.
#include <clang/Basic/FileManager.h>
#include <clang/CodeGen/CodeGenAction.h>
#include <clang/Frontend/TextDiagnosticPrinter.h>
#include <clang/Tooling/Tooling.h>
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <lld/Common/Driver.h>
#include <llvm/Support/TargetSelect.h>
#include <malloc.h>

#include "driver/jit/compile_job.h"
#include "driver/process/message.h"
#include "driver/process/serve.h"
#include "driver/workers/clang/invocation.h"

LLD_HAS_DRIVER(elf)

namespace autotune::driver {
namespace {

constexpr std::int64_t kCompilerMemoryBytes = std::int64_t{4} << 30;

bool compile_with_clang(const CompileUnit& unit, llvm::raw_ostream& messages) {
  std::vector<std::string> arguments = {"-ferror-limit=5"};
  arguments.insert(arguments.end(), unit.flags.begin(), unit.flags.end());
  arguments.insert(arguments.end(), {"-c", unit.source, "-o", unit.object});
  clang::TextDiagnosticPrinter printer(messages, new clang::DiagnosticOptions);
  return run_clang(arguments, std::make_unique<clang::EmitObjAction>(), printer);
}

// Linking against the libraries that this process runs with needs no development package.
std::string loaded_library_path(const char* name) {
  void* handle = dlopen(name, RTLD_LAZY);
  link_map* map = nullptr;
  return handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name
                                                                                             : name;
}

void add_users_libraries(const CompileJob& job, std::vector<std::string>& command) {
  // With no start files, static destructors run at exit and not on unloading, so the library must stay.
  command.insert(command.end(), {"--gc-sections", "-znodelete"});
  for (const std::string& flag : job.link_flags) {
    if (flag == "-fopenmp") {
      command.push_back(loaded_library_path("libomp.so.5"));
      continue;
    }
    command.push_back(flag);
    if (flag.starts_with("-L")) command.push_back("--rpath=" + flag.substr(2));
  }
  const std::string cxx_library = loaded_library_path("libstdc++.so.6");
  const std::string system_folder = cxx_library.substr(0, cxx_library.rfind('/'));
  command.insert(command.end(), {cxx_library, "-L" + system_folder});
  // A few functions, such as __builtin_cpu_supports and atexit, are only in the development packages'
  // archives.
  const std::string triple = system_folder.substr(system_folder.rfind('/') + 1);
  for (const std::string& pattern :
       {"/usr/lib/gcc/" + triple + "/*/libgcc.a", system_folder + "/libc_nonshared.a"}) {
    glob_t found{};
    if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
      command.emplace_back(found.gl_pathv[found.gl_pathc - 1]);
    globfree(&found);
  }
  command.push_back(loaded_library_path("libgcc_s.so.1"));
  // Thread-local variables call into the loader.
  if (Dl_info loader; dladdr(dlsym(RTLD_DEFAULT, "__tls_get_addr"), &loader) != 0)
    command.emplace_back(loader.dli_fname);
}

bool link_with_lld(const CompileJob& job, llvm::raw_ostream& messages) {
  std::vector<std::string> command = {"ld.lld",         "-shared",     "-znoexecstack",
                                      "--threads=1",    "--as-needed", "--allow-shlib-undefined",
                                      "--eh-frame-hdr", "-o",          job.library};
  if (!job.is_part) command.emplace_back("-zdefs");
  for (const CompileUnit& unit : job.units) command.push_back(unit.object);
  if (job.link_cxx_library) add_users_libraries(job, command);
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

std::string answer_inspection(std::string_view request) {
  return encode(inspect_with_clang(decode<InspectJob>(request)));
}

}  // namespace

bool run_clang(const std::vector<std::string>& arguments, std::unique_ptr<clang::FrontendAction> action,
               clang::DiagnosticConsumer& diagnostics) {
  std::vector<std::string> command = {std::string(AUTOTUNE_LLVM_ROOT) + "/bin/clang++", "-resource-dir",
                                      AUTOTUNE_CLANG_RESOURCE_DIR, "-fno-caret-diagnostics"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const auto files = llvm::makeIntrusiveRefCnt<clang::FileManager>(clang::FileSystemOptions());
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
  using namespace autotune::driver;
  limit_memory_growth(kCompilerMemoryBytes);
  const bool inspects = argc > 1 && std::string_view(argv[1]) == kInspectRole;
  serve(argc > 2 ? argv[2] : "", inspects ? answer_inspection : answer_with_clang);
}
