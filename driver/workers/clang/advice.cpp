#include "driver/workers/clang/advice.h"

#include <clang/Tooling/Inclusions/StandardLibrary.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace autotune::driver {
namespace {

constexpr llvm::StringRef kInstallC =
    "install the C library's headers: `apt install libc6-dev` or `dnf install glibc-devel`";
constexpr llvm::StringRef kInstallGcc =
    "install GCC's headers and libraries: `apt install g++` or `dnf install gcc-c++`";
constexpr llvm::StringRef kInstallOpenMp =
    "install LLVM's OpenMP: `apt install libomp-dev` or `dnf install libomp-devel`";
constexpr llvm::StringRef kPosixHeaders[] = {"alloca.h",    "dlfcn.h",    "endian.h",   "fcntl.h",
                                             "features.h",  "malloc.h",   "memory.h",   "pthread.h",
                                             "sched.h",     "strings.h",  "unistd.h",   "sys/mman.h",
                                             "sys/param.h", "sys/stat.h", "sys/time.h", "sys/types.h"};

llvm::StringRef advice_for_header(llvm::StringRef name) {
  namespace stdlib = clang::tooling::stdlib;
  const auto is_in = [&](stdlib::Lang language) {
    return stdlib::Header::named("<" + name.str() + ">", language).has_value();
  };
  if (name == "omp.h") return kInstallOpenMp;
  if (is_in(stdlib::Lang::C) || llvm::is_contained(kPosixHeaders, name)) return kInstallC;
  return is_in(stdlib::Lang::CXX) || name == "bits/stdc++.h" ? kInstallGcc : "";
}

llvm::StringRef advice_for(llvm::StringRef line) {
  if (line.consume_back("' file not found")) return advice_for_header(line.rsplit('\'').second);
  if (line.contains("cannot open libomp.so")) return kInstallOpenMp;
  return line.contains("undefined") && line.contains("symbol: __cpu_") ? kInstallGcc : "";
}

}  // namespace

void add_what_to_install(std::string& messages) {
  std::vector<std::string> lines;
  for (const llvm::StringRef line : llvm::split(messages, '\n')) {
    const llvm::StringRef advice = advice_for(line);
    lines.push_back(line.str() + (advice.empty() ? "" : "; ") + advice.str());
  }
  messages = llvm::join(lines, "\n");
}

}  // namespace autotune::driver
