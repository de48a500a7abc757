// What a compile worker is asked, and what it answers.
#pragma once

#include <string>
#include <vector>

namespace autotune::driver {

struct CompileUnit {
  std::string source;  // paths
  std::string object;
  std::vector<std::string> flags;  // those that Clang and GCC both read

  void fields(auto& visit) { visit(source, object, flags); }
};

// Compiles the units and links them into a shared library that may leave no symbol undefined.
struct CompileJob {
  std::vector<CompileUnit> units;
  std::string library;
  bool link_cxx_library = false;        // beside libc and libm
  bool is_part = false;                 // of a library, so that it may after all
  std::vector<std::string> link_flags;  // -l, -L and -fopenmp

  void fields(auto& visit) { visit(units, library, link_cxx_library, is_part, link_flags); }
};

struct CompileResult {
  bool ok = false;
  std::string diagnostics;

  void fields(auto& visit) { visit(ok, diagnostics); }
};

}  // namespace autotune::driver
