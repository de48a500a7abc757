// How Clang and LLD are asked which files a spec's builds read, and what they answer.
#pragma once

#include <string>
#include <vector>

#include "driver/spec/pinned_file.h"

namespace autotune::driver {

// Sources that are compiled together. Paths are absolute.
struct ReadUnit {
  std::vector<std::string> sources;
  std::vector<std::string> system_flags;  // the folders that these alone search are the system's
  std::vector<std::string> flags;
  std::vector<std::string> targets;  // a flag for each kind of device; at least one

  void fields(auto& visit) { visit(sources, system_flags, flags, targets); }
};

struct KnobMacro {
  std::string name;
  std::vector<std::string> values;

  void fields(auto& visit) { visit(name, values); }
};

struct ReadJob {
  std::vector<ReadUnit> units;
  std::vector<KnobMacro> knobs;
  std::vector<std::string> roots;  // the sources and forced headers, which are compiled from copies
  std::vector<std::string> link_flags;
  std::string scratch_folder;

  void fields(auto& visit) { visit(units, knobs, roots, link_flags, scratch_folder); }
};

// One way in which a file that is not the system's is reached.
struct Inclusion {
  std::string folder;  // that it was found in, as the compiler spells it
  std::string name;    // as the source spells it
  // The search folder in which it was found, or else the one in which its includer was; empty if none.
  std::string origin;
  bool is_searched = false;  // `folder` is a search folder, and not its includer's
  bool is_in_place = false;  // reached by a path that does not lead to a copy
  bool is_data = false;      // for #embed
  PinnedFile file;

  void fields(auto& visit) { visit(folder, name, origin, is_searched, is_in_place, is_data, file); }
};

struct Reads {
  std::vector<Inclusion> inclusions;
  std::vector<std::string> folders;  // the search folders that are not the system's, in their order
  std::vector<PinnedFile> libraries;
  std::vector<std::string> absent;  // paths that were tried, where a new file would change the answer
  bool is_complete = true;          // false if not every config that could name a header was tried

  void fields(auto& visit) { visit(inclusions, folders, libraries, absent, is_complete); }
};

inline constexpr const char* kReadRole = "read";

}  // namespace autotune::driver
