#include "driver/jit/folders.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "codegen/embedded_headers.h"
#include "driver/process/serve.h"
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

std::vector<std::string> write_sources(const std::string& folder, const std::string& identifier,
                                       const codegen::Sources& sources, bool is_cuda) {
  std::vector<std::string> units;
  const auto write_side = [&](std::string_view side, std::string_view suffix, const std::string& text) {
    if (text.empty()) return;
    const std::string stem = fmt::format("{}/{}/{}_", folder, side, identifier);
    write_build_file(stem + "tiling_data.h", sources.tiling_header);
    write_build_file(units.emplace_back(stem + std::string(suffix)), text);
  };
  write_side("host", "tiling_func.cpp", sources.host);
  write_side("device", is_cuda ? "op_kernel.cu" : "op_kernel.cpp", sources.device);
  return units;
}

std::string write_embedded_headers(const std::string& folder) {
  for (const codegen::EmbeddedHeader& header : codegen::embedded_headers()) {
    write_build_file(fmt::format("{}/include/{}", folder, header.path), header.text);
  }
  return folder + "/include";
}

}  // namespace autotune::driver
