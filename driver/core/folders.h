// Build folders, temporary or kept.
#pragma once

#include <string>
#include <string_view>

namespace autotune::driver {

// A new private folder under $TMPDIR. Throws Unavailable.
std::string make_temporary_folder(std::string_view prefix);

// Such a folder, removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Makes the missing folders and does not sync: what it writes can be made again. Throws Unavailable.
void write_build_file(const std::string& path, std::string_view text);

}  // namespace autotune::driver
