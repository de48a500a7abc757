// A file that an op's id covers, and that stays where it is.
#pragma once

#include <string>

namespace autotune::driver {

struct PinnedFile {
  std::string path;  // absolute
  std::string checksum;
  std::string stamp;  // its size and times when it last had that checksum; may be empty

  // Reads the file only if its stamp has changed, and then takes the new one.
  bool is_unchanged();

  void fields(auto& visit) { visit(path, checksum, stamp); }
};

}  // namespace autotune::driver
