#include "driver/core/output_file.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "runtime/base/error.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

void write_stream(std::FILE* file, std::string_view bytes, std::string_view label) {
  if (file == nullptr || std::fwrite(bytes.data(), 1, bytes.size(), file) != bytes.size() ||
      std::fflush(file) != 0) {
    fail(ErrorKind::Unavailable, "cannot write {}: {}", label, std::strerror(errno));
  }
}

}  // namespace

void write_output_file(const std::string& path, std::string_view bytes) {
  if (path == "-") return write_stream(stdout, bytes, "to standard output");
  struct stat status{};
  const bool exists = stat(path.c_str(), &status) == 0;
  if (path.ends_with('/') || S_ISDIR(status.st_mode)) bad_input("cannot write {}: it is a folder", path);
  if (!exists) {
    if (const std::size_t slash = path.rfind('/'); slash != std::string::npos && slash > 0)
      make_folders(path.substr(0, slash), Access::Umask);
    return publish_file(path, bytes, Access::Umask);
  }
  if (S_ISREG(status.st_mode)) {
    const std::unique_ptr<char, void (*)(void*)> target(realpath(path.c_str(), nullptr), std::free);
    return publish_file(target ? target.get() : path, bytes, Access::Umask);
  }
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "wbe"), std::fclose);
  write_stream(file.get(), bytes, path);
}

}  // namespace autotune::driver
