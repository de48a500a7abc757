#include "runtime/store/naming.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/system/clock.h"
#include "runtime/text/quoting.h"

namespace autotune {

NLOHMANN_JSON_SERIALIZE_ENUM(Naming::Force, {{Naming::Force::Usual, "usual"},
                                             {Naming::Force::Weak, "weak"},
                                             {Naming::Force::Sole, "sole"}})

std::int64_t microseconds_since_1970() { return now_ns(CLOCK_REALTIME) / 1000; }

Naming naming_of_file(const std::string& path, bool answers_to_file_name) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (path == "-" || !fs::is_regular_file(path, error)) return {};
  // The file itself may be a link, whose target is named by a hash or changes with each version.
  const fs::path folder = fs::canonical(fs::absolute(path, error).parent_path(), error);
  const bool is_descriptor = folder == "/dev" || folder.native().starts_with("/proc/");
  if (error || is_descriptor) return {};

  const fs::path name = fs::path(path).filename();
  Naming naming{.file = name, .file_id = hash_text((folder / name).native()), .path = folder / name};
  if (!answers_to_file_name) return naming;
  constexpr int kMostFolders = 2;  // model hubs keep a model as NAME/onnx/model.onnx
  fs::path tail, rest = folder;
  for (int folders = 0; folders <= kMostFolders; ++folders) {
    naming.file_labels.push_back(hash_text((tail / name).native()));
    if (name.has_extension()) naming.file_labels.push_back(hash_text((tail / name.stem()).native()));
    if (!rest.has_filename()) break;
    tail = rest.filename() / tail;
    rest = rest.parent_path();
  }
  return naming;
}

std::string write_naming(const Naming& naming) {
  const nlohmann::json json = {{"force", naming.force},
                               {"time", naming.time},
                               {"file", naming.file},
                               {"file_id", naming.file_id},
                               {"id_from_store", naming.id_from_store},
                               {"file_labels", naming.file_labels}};
  return json_text(json);
}

Naming read_naming(std::string_view text) {
  try {
    const auto json = nlohmann::json::parse(text);
    Naming naming{json.at("force"),   json.at("time"),          json.at("file"),
                  json.at("file_id"), json.at("id_from_store"), json.at("file_labels")};
    // Hashes become parts of paths, and a time is added to.
    if ((naming.file_id.empty() || is_hash(naming.file_id)) &&
        std::ranges::all_of(naming.file_labels, is_hash) && naming.time >= 0 && naming.time < INT64_MAX / 2)
      return naming;
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::WorkFailed, "the record of where a name came from is damaged: {}", error.what());
  }
  fail(ErrorKind::WorkFailed, "the record of where a name came from is damaged");
}

}  // namespace autotune
