// Links with LLD, and finds the libraries that it reads.
#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <lld/Common/Driver.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/Archive.h>

#include <algorithm>
#include <filesystem>

#include "driver/spec/source_files.h"
#include "driver/workers/clang/invocation.h"
#include "runtime/base/hash.h"
#include "runtime/system/files.h"

LLD_HAS_DRIVER(elf)

namespace autotune::driver {
namespace {

// Linking against the libraries that this process runs with needs no development package.
std::string loaded_library_path(const char* name) {
  void* handle = dlopen(name, RTLD_LAZY);
  link_map* map = nullptr;
  return handle != nullptr && dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name
                                                                                             : name;
}

std::string system_library_folder() { return parent_folder(loaded_library_path("libstdc++.so.6")); }

// The last path that fits, if any does.
void add_match(const std::string& pattern, std::vector<std::string>& command) {
  glob_t found{};
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    command.emplace_back(found.gl_pathv[found.gl_pathc - 1]);
  globfree(&found);
}

// For another architecture, where Debian's cross packages put it.
std::string system_library(const CompileJob& job, const char* name) {
  return job.foreign_triple.empty() ? loaded_library_path(name)
                                    : "/usr/" + job.foreign_triple + "/lib/" + name;
}

void add_users_libraries(const CompileJob& job, std::vector<std::string>& command) {
  // With no start files, static destructors run at exit and not on unloading, so the library must stay.
  command.insert(command.end(), {"--gc-sections", "-znodelete"});
  for (const std::string& flag : job.link_flags) {
    if (flag == "-fopenmp") {
      command.push_back(system_library(job, "libomp.so.5"));
      continue;
    }
    command.push_back(flag);
  }
  for (const std::string& folder : folders_to_load_from(job.link_flags))
    command.push_back("--rpath=" + folder);
  const std::string cxx_library = system_library(job, "libstdc++.so.6"), folder = parent_folder(cxx_library);
  command.insert(command.end(), {cxx_library, "-L" + folder});
  // A few functions, such as __builtin_cpu_supports and atexit, are only in the development packages'
  // archives.
  const bool is_foreign = !job.foreign_triple.empty();
  add_match(is_foreign ? "/usr/lib/gcc-cross/" + job.foreign_triple + "/*/libgcc.a"
                       : "/usr/lib/gcc" + folder.substr(folder.rfind('/')) + "/*/libgcc.a",
            command);
  add_match(folder + "/libc_nonshared.a", command);
  command.push_back(system_library(job, "libgcc_s.so.1"));
  // Thread-local variables call into the loader.
  if (is_foreign) {
    add_match(folder + "/ld-linux-*.so.?", command);
  } else if (Dl_info loader; dladdr(dlsym(RTLD_DEFAULT, "__tls_get_addr"), &loader) != 0) {
    command.emplace_back(loader.dli_fname);
  }
}

bool run_lld(const std::vector<std::string>& command, llvm::raw_ostream& messages) {
  std::vector<const char*> arguments;
  arguments.reserve(command.size());
  for (const std::string& argument : command) arguments.push_back(argument.c_str());
  const lld::Result result = lld::lldMain(arguments, messages, messages, {{lld::Gnu, &lld::elf::link}});
  if (!result.canRunAgain) std::abort();  // LLD's state is spoilt, so the driver must replace us
  return result.retCode == 0;
}

// All that generated code may call, with what LLVM may make of those calls.
constexpr std::pair<const char*, const char*> kCalledFunctions[] = {
    {"libm.so.6", "cos cosf erf exp10 exp2 expm1 fmod fmodf ldexp pow sin sincos sincosf sinf tanh"},
    {"libc.so.6", "memcpy memmove memset"}};

// Libraries with only those names, so that a machine with no library of the job's architecture can link.
bool add_stand_ins(const CompileJob& job, std::vector<std::string>& command, llvm::raw_ostream& messages) {
  const char* emulation = job.foreign_triple.starts_with("aarch64") ? "aarch64linux" : "elf_x86_64";
  for (const auto& [name, functions] : kCalledFunctions) {
    const std::string path = command.emplace_back(job.library + "." + name);
    std::vector<std::string> own = {"ld.lld", "-shared", "--threads=1", "-m", emulation, "-soname", name};
    own.insert(own.end(), {"-o", path, "--format=binary", "/dev/null"});  // LLD insists on an input
    for (const llvm::StringRef function : llvm::split(functions, ' '))
      own.push_back("--defsym=" + function.str() + "=0");
    if (!run_lld(own, messages)) return false;
  }
  return true;
}

void add_library(const std::string& path, Reads& reads) {
  const auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer || std::ranges::count(reads.libraries, path, &PinnedFile::path) > 0) return;
  reads.libraries.push_back({path, hash_text((*buffer)->getBuffer())});
  // A thin archive only names its members, and LLD does not report them.
  if (!(*buffer)->getBuffer().starts_with(llvm::object::ThinArchiveMagic)) return;
  auto archive = llvm::object::Archive::create(**buffer);
  if (!archive) return llvm::consumeError(archive.takeError());
  llvm::Error error = llvm::Error::success();
  for (const llvm::object::Archive::Child& member : (*archive)->children(error)) {
    if (const auto name = llvm::expectedToOptional(member.getFullName())) add_library(*name, reads);
  }
  llvm::consumeError(std::move(error));
}

}  // namespace

bool link_with_lld(const CompileJob& job, llvm::raw_ostream& messages) {
  std::vector<std::string> command = {"ld.lld",         "-shared",     "-znoexecstack",
                                      "--threads=1",    "--as-needed", "--allow-shlib-undefined",
                                      "--eh-frame-hdr", "-o",          job.library};
  if (!job.is_part) command.emplace_back("-zdefs");
  for (const CompileUnit& unit : job.units) command.push_back(unit.object);
  if (job.link_cxx_library) add_users_libraries(job, command);
  if (job.foreign_triple.empty() || job.link_cxx_library) {
    for (const char* name : {"libm.so.6", "libc.so.6"}) command.push_back(system_library(job, name));
  } else if (!add_stand_ins(job, command, messages)) {
    return false;
  }
  return run_lld(command, messages);
}

void find_libraries(const ReadJob& job, Reads& reads) {
  const std::vector<std::string> candidates = library_candidates(job.link_flags);
  std::ranges::remove_copy_if(candidates, std::back_inserter(reads.absent), path_exists);
  if (candidates.empty()) return;
  // The system's folder is left out, so what is only there is not found. LLD still reports all the rest.
  std::vector<std::string> command = {"ld.lld",
                                      "-shared",
                                      "--verbose",
                                      "--threads=1",
                                      "--error-limit=0",
                                      "-o",
                                      job.scratch_folder + "/reads.so"};
  std::ranges::remove_copy(job.link_flags, std::back_inserter(command), "-fopenmp");
  std::string report;
  llvm::raw_string_ostream messages(report);
  run_lld(command, messages);
  const std::string system_folder = real_folder(system_library_folder());
  for (llvm::StringRef line : llvm::split(report, '\n')) {
    if (!line.consume_front("ld.lld: ") || line.empty()) continue;
    const std::string path = std::filesystem::absolute(line.str());
    if (real_folder(parent_folder(path)) != system_folder) add_library(path, reads);
  }
}

}  // namespace autotune::driver
