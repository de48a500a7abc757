#include "runtime/session/model_id.h"

#include <cstdio>
#include <filesystem>
#include <memory>

#include "runtime/base/hash.h"

namespace autotune {
namespace {

constexpr std::size_t kHashedBlockBytes = 256 << 10;

}  // namespace

std::string id_of_bytes(std::string_view bytes) {
  Hasher hasher;
  for (std::size_t done = 0; done < bytes.size(); done += kHashedBlockBytes)
    hasher.add(bytes.substr(done, kHashedBlockBytes));
  return hasher.hex();
}

std::optional<std::string> id_of_file(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) return std::nullopt;
  Hasher hasher;
  std::string block(kHashedBlockBytes, '\0');
  for (std::size_t count = block.size(); count == block.size();) {
    count = std::fread(block.data(), 1, block.size(), file.get());
    if (count > 0) hasher.add({block.data(), count});
  }
  return std::ferror(file.get()) == 0 ? std::optional(hasher.hex()) : std::nullopt;
}

std::string data_path(const std::string& model_path, const std::string& location) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::path relative = fs::path(location).lexically_normal();
  const fs::path beside = fs::path(model_path).parent_path() / relative;
  const fs::path real_folder = fs::canonical(model_path, ignored).parent_path();
  const bool is_there = fs::is_symlink(beside, ignored) || fs::exists(beside, ignored);
  return is_there || real_folder.empty() ? beside : real_folder / relative;
}

std::string id_of_model(const std::string& file_id, const std::string& path,
                        std::span<const std::string> data_locations) {
  if (data_locations.empty()) return file_id;
  Hasher hasher;
  hasher.add(file_id);
  for (const std::string& location : data_locations)
    hasher.add(path.empty() ? "" : id_of_file(data_path(path, location)).value_or(""));
  return hasher.hex();
}

}  // namespace autotune
