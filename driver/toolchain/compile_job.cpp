#include "driver/toolchain/compile_job.h"

#include <algorithm>
#include <cstdlib>

#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

std::vector<std::string> candidates_in(const std::string& folder,
                                       const std::vector<std::string>& link_flags) {
  std::vector<std::string> paths;
  for (const std::string& flag : link_flags) {
    if (flag.starts_with("-l:")) {
      paths.push_back(folder + "/" + flag.substr(3));
    } else if (flag.starts_with("-l")) {
      for (const char* ending : {".so", ".a"}) paths.push_back(folder + "/lib" + flag.substr(2) + ending);
    }
  }
  return paths;
}

}  // namespace

void forget_header_variables() {
  for (const char* name : {"CPATH", "CPLUS_INCLUDE_PATH"}) unsetenv(name);
}

std::vector<std::string> library_candidates(const std::vector<std::string>& link_flags) {
  std::vector<std::string> paths;
  for (const std::string& flag : link_flags) {
    if (flag.starts_with("-L"))
      std::ranges::move(candidates_in(flag.substr(2), link_flags), back_inserter(paths));
  }
  return paths;
}

std::vector<std::string> folders_to_load_from(const std::vector<std::string>& link_flags) {
  const auto is_shared = [](const std::string& path) {
    return !path.ends_with(".a") && !path.ends_with(".o") && path_exists(path);
  };
  std::vector<std::string> folders;
  for (const std::string& flag : link_flags) {
    if (flag.starts_with("-L") && std::ranges::any_of(candidates_in(flag.substr(2), link_flags), is_shared))
      folders.push_back(flag.substr(2));
  }
  return folders;
}

}  // namespace autotune::driver
