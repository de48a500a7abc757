// Lays out copies of the files that the compiler reads, so that each #include finds in them what it did.
#pragma once

#include <optional>

#include "driver/spec/reads.h"
#include "driver/spec/source_files.h"

namespace autotune::driver {

// The named files, with no text for those that nothing reads. Nothing if they are not all that is read.
std::optional<SourceFiles> named_files_if_enough(const FileGatherer& named, const Reads& reads);

// For any reads. The project is the deepest folder that holds the roots, and files from elsewhere go in a
// folder of their own inside it, so that moving either changes no path.
class CopyLayout {
 public:
  // Paths are absolute. `own_folders` are those of -I: a header from another search folder is a library's.
  CopyLayout(Reads reads, const std::vector<std::string>& roots, std::vector<std::string> own_folders);

  std::string relative(const std::string& root) const;
  // Throws BadInput.
  SourceFiles files() const;

 private:
  // Paths with no symbolic link in their folders, except that of `asked`.
  struct Route {
    std::string folder;
    std::string asked;  // where a compiler looks if there are no links, as there are none among the copies
    std::string home;
    std::vector<std::string> turns;  // the folders that it leaves by ..
  };

  std::string in_copy(const std::string& path) const;
  bool is_of_library(const Inclusion& inclusion) const;

  Reads reads_;
  std::vector<std::string> own_folders_;
  std::vector<Route> routes_;  // one for each inclusion
  std::string project_, elsewhere_;
};

}  // namespace autotune::driver
