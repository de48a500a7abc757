#include "driver/core/folders.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver/core/serve.h"
#include "runtime/base/error.h"
#include "runtime/system/environment.h"
#include "runtime/system/files.h"

namespace autotune::driver {

std::string make_temporary_folder(std::string_view prefix) {
  const std::string variable = environment_path("TMPDIR");
  const std::string parent = variable.empty() ? "/tmp" : variable;
  // Absolute, since the host program may change its working folder.
  char* resolved = realpath(parent.c_str(), nullptr);
  std::string path = fmt::format("{}/{}XXXXXX", resolved != nullptr ? resolved : parent, prefix);
  std::free(resolved);
  if (mkdtemp(path.data()) == nullptr) {
    fail(ErrorKind::Unavailable,
         "cannot make a build folder in {}: {}; set TMPDIR to a folder that can be written", parent,
         std::strerror(errno));
  }
  return path;
}

ScratchFolder::ScratchFolder() : path_(make_temporary_folder("autotune-")) {}

ScratchFolder::~ScratchFolder() { remove_folder(path_); }

void write_build_file(const std::string& path, std::string_view text) {
  make_folders(path.substr(0, path.rfind('/')), Access::Umask);
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
  bool ok = file >= 0;
  while (ok && !text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    ok = written > 0;
    if (ok) text.remove_prefix(written);
  }
  const int error = errno;
  if (file >= 0) close(file);
  if (!ok) fail(ErrorKind::Unavailable, "cannot write {}: {}", path, std::strerror(error));
}

}  // namespace autotune::driver
