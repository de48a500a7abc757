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

void add_users_libraries(const CompileJob& job, std::vector<std::string>& command) {
  // With no start files, static destructors run at exit and not on unloading, so the library must stay.
  command.insert(command.end(), {"--gc-sections", "-znodelete"});
  for (const std::string& flag : job.link_flags) {
    if (flag == "-fopenmp") {
      command.push_back(loaded_library_path("libomp.so.5"));
      continue;
    }
    command.push_back(flag);
  }
  for (const std::string& folder : folders_to_load_from(job.link_flags))
    command.push_back("--rpath=" + folder);
  const std::string system_folder = system_library_folder();
  command.insert(command.end(), {loaded_library_path("libstdc++.so.6"), "-L" + system_folder});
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

bool run_lld(const std::vector<std::string>& command, llvm::raw_ostream& messages) {
  std::vector<const char*> arguments;
  arguments.reserve(command.size());
  for (const std::string& argument : command) arguments.push_back(argument.c_str());
  const lld::Result result = lld::lldMain(arguments, messages, messages, {{lld::Gnu, &lld::elf::link}});
  if (!result.canRunAgain) std::abort();  // LLD's state is spoilt, so the driver must replace us
  return result.retCode == 0;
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
  for (const char* name : {"libm.so.6", "libc.so.6"}) command.push_back(loaded_library_path(name));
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
