#include "driver/onnx/external_data.h"

#include <sys/stat.h>

#include <cerrno>
#include <charconv>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "codegen/graph/names.h"
#include "runtime/base/error.h"

namespace autotune::driver::onnx {
namespace {

std::uint64_t entry_number(const std::map<std::string, std::string>& entries, const std::string& key,
                           std::uint64_t fallback) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return fallback;
  const std::string& text = entry->second;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    bad_input("its external data has the {} {}", key, codegen::quote_name(text));
  }
  return number;
}

std::string path_inside(const std::string& folder, const std::string& location) {
  const std::string shown = codegen::quote_name(location);
  const auto refuse = [&] { bad_input("its external data, {}, is outside the model's folder", shown); };
  if (location.starts_with('/') || location.starts_with("../") || location.find('\0') != std::string::npos)
    refuse();
  char root[PATH_MAX], path[PATH_MAX];
  if (!realpath(folder.c_str(), root) || !realpath((folder + "/" + location).c_str(), path)) {
    bad_input("its external data, {}, cannot be read: {}", shown, std::strerror(errno));
  }
  const std::string prefix = std::string_view(root) == "/" ? root : std::string(root) + "/";
  if (!std::string_view(path).starts_with(prefix)) refuse();
  return path;
}

}  // namespace

std::vector<std::byte> read_external_data(const std::map<std::string, std::string>& entries,
                                          const std::optional<std::string>& folder, std::size_t size) {
  if (!entries.contains("location")) bad_input("its external data has no location");
  if (!folder) bad_input("it has external data, so the model must be given as a file");
  const std::string shown = codegen::quote_name(entries.at("location"));
  const std::string path = path_inside(*folder, entries.at("location"));
  const std::uint64_t offset = entry_number(entries, "offset", 0),
                      length = entry_number(entries, "length", size);
  if (length != size) bad_input("its external data is {} bytes long, but its shape needs {}", length, size);

  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    bad_input("its external data, {}, is not a regular file", shown);
  }
  const auto file_size = static_cast<std::uint64_t>(status.st_size);
  if (offset > file_size || size > file_size - offset) {
    bad_input("its external data, {}, has {} bytes: too few for {} at offset {}", shown, file_size, size,
              offset);
  }
  std::vector<std::byte> bytes(size);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file || fseeko(file.get(), static_cast<off_t>(offset), SEEK_SET) != 0 ||
      (size > 0 && std::fread(bytes.data(), 1, size, file.get()) != size)) {
    bad_input("its external data, {}, cannot be read: {}", shown, std::strerror(errno));
  }
  return bytes;
}

}  // namespace autotune::driver::onnx
