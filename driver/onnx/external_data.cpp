#include "driver/onnx/external_data.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>

#include "runtime/base/error.h"
#include "runtime/session/model_id.h"
#include "runtime/text/words.h"

namespace autotune::driver::onnx {
namespace {

namespace fs = std::filesystem;

std::uint64_t entry_number(const std::map<std::string, std::string>& entries, const std::string& key,
                           std::uint64_t fallback) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return fallback;
  const std::string& text = entry->second;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    bad_input("its external data has the {} {}", key, quote_name(text));
  }
  return number;
}

std::string path_beside(const fs::path& model, const std::string& location) {
  const std::string shown = quote_name(location);
  const auto refuse = [&] { bad_input("its external data, {}, is outside the model's folder", shown); };
  if (!is_within_folder(location)) refuse();
  std::error_code error, ignored;
  const fs::path folder = fs::canonical(model.parent_path() / ".", ignored);
  const fs::path real_folder = fs::canonical(model, ignored).parent_path();
  const fs::path path = fs::canonical(data_path(model, location), error);
  if (error || folder.empty()) {
    bad_input("its external data, {}, cannot be read: {}", shown,
              error ? error.message() : "the model's folder is not there");
  }
  const auto is_inside = [&](const fs::path& parent) {
    return std::ranges::mismatch(parent, path).in1 == parent.end();
  };
  const bool is_beside_link =
      fs::is_symlink(folder / location, ignored) || fs::exists(folder / location, ignored);
  if (!is_inside(is_beside_link || real_folder.empty() ? folder : real_folder) &&
      path.parent_path() != real_folder)
    refuse();
  return path;
}

}  // namespace

bool is_within_folder(const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  return !relative.is_absolute() && (relative.empty() || *relative.begin() != "..") &&
         location.find('\0') == std::string::npos;
}

std::vector<std::byte> read_external_data(const std::map<std::string, std::string>& entries,
                                          const std::optional<std::string>& model_path, std::size_t size) {
  if (!entries.contains("location")) bad_input("its external data has no location");
  if (!model_path) bad_input("it has external data, so the model must be given as a file");
  const std::string shown = quote_name(entries.at("location"));
  const std::string path = path_beside(*model_path, entries.at("location"));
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
