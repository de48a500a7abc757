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
  bool has_all_headers = false;         // so the environment, which the op's id does not cover, must add none
  std::string foreign_triple;           // empty if the library is for this machine's architecture

  void fields(auto& visit) {
    visit(units, library, link_cxx_library, is_part, link_flags, has_all_headers, foreign_triple);
  }
};

// The CPU features of a library, named as Clang names them.
struct CompiledFeatures {
  bool are_known = false;            // only the Clang worker tells
  std::vector<std::string> allowed;  // by the flags, and so anywhere in it
  // By parts of it: functions with a target of their own, assembly and archives. None if it asks the
  // processor.
  std::vector<std::string> used;

  void fields(auto& visit) { visit(are_known, allowed, used); }
};

struct CompileResult {
  bool ok = false;
  std::string diagnostics;
  CompiledFeatures features;

  void fields(auto& visit) { visit(ok, diagnostics, features); }
};

// Unsets CPATH and its like, in a worker.
void forget_header_variables();

// Every path at which the -l flags could find a library in the -L folders.
std::vector<std::string> library_candidates(const std::vector<std::string>& link_flags);
// The -L folders that hold a shared library of theirs. A kernel must name those, and need give away no other.
std::vector<std::string> folders_to_load_from(const std::vector<std::string>& link_flags);

}  // namespace autotune::driver
