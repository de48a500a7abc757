#include "driver/spec/stored_spec.h"

#include <algorithm>
#include <filesystem>

#include "runtime/base/hash.h"
#include "runtime/text/quoting.h"
#include "runtime/text/words.h"

namespace autotune::driver {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CType, spelling, form, element, lanes, alignment, is_const,
                                                is_tiling, is_reference, record, record_file, record_spelling,
                                                is_local, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Variable, name, type, has_initializer, offset, members)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(FunctionDeclaration, name, result, parameters, is_kernel,
                                                is_c)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(RecordDeclaration, name, members)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Declarations, entry, reference, host, tiling,
                                                device_variables, passed_knobs, later_entries, template_knobs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(PinnedFile, path, checksum)

namespace {

using Json = nlohmann::ordered_json;

// Version 1 holds the text of every file that its id covers. It is written wherever that is so.
constexpr int kStoredVersion = 2;
constexpr std::string_view kStoredFormat = "autotune.kernel";

// A source need not be UTF-8, so each of its bytes becomes the character of that number.
std::string bytes_as_text(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xc0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? 0x80 | (byte & 0x3f) : byte);
  }
  return text;
}

std::string text_as_bytes(std::string_view text) {
  std::string bytes;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto lead = static_cast<unsigned char>(text[at]);
    const bool is_pair = lead >= 0x80 && at + 1 < text.size();
    bytes += static_cast<char>(is_pair ? lead << 6 | (text[at + 1] & 0x3f) : lead);
    if (is_pair) ++at;
  }
  return bytes;
}

// Converts every key and text. `depth` stops at what no stored spec has.
nlohmann::json recode(const nlohmann::json& value, std::string (*convert)(std::string_view), int depth = 2) {
  if (!value.is_structured() || depth == 0) return convert(value.get<std::string>());
  nlohmann::json converted(value.type());
  for (const auto& [key, part] : value.items())
    (value.is_array() ? converted.emplace_back() : converted[convert(key)]) =
        recode(part, convert, depth - 1);
  return converted;
}

void for_each_further_part(auto& files, auto visit) {
  visit("unread", files.unread);
  visit("pinned_headers", files.pinned_headers);
  visit("read_in_place", files.read_in_place);
  visit("libraries", files.libraries);
  visit("library_folders", files.library_folders);
}

template <typename Document>
std::string dump(const Document& document) {
  return json_text(document);
}

template <typename Value>
bool names_data_file(const Value& value) {
  return value.is_object() && value.contains("checksum") && value.contains("file") &&
         value["file"].is_string();
}

void find_data_files(const Json& value, std::map<std::string, std::string>& paths) {
  if (!value.is_structured()) return;
  if (names_data_file(value) && value["checksum"].is_string())
    paths[value["checksum"].get<std::string>()] = value["file"].get<std::string>();
  for (const Json& part : value) find_data_files(part, paths);
}

// A data file counts by its checksum, wherever it is.
void drop_data_paths(nlohmann::json& value) {
  if (!value.is_structured()) return;
  if (names_data_file(value)) value.erase("file");
  for (nlohmann::json& part : value) drop_data_paths(part);
}

void hide_data_folders(Json& value) {
  if (!value.is_structured()) return;
  if (names_data_file(value))
    value["file"] = std::filesystem::path(value["file"].get<std::string>()).filename();
  for (Json& part : value) hide_data_folders(part);
}

// Paths that were equal stay so.
void hide_paths(Json& document) {
  for (const char* path :
       {"/kernel/source", "/tiling/header", "/tiling/host/source", "/reference/source", "/reference/graph"}) {
    if (const Json::json_pointer pointer(path); document.contains(pointer))
      document[pointer] = hash_text(dump(document[pointer])).substr(0, 8);
  }
  hide_data_folders(document);
}

void hide_paths(std::vector<Variable>& variables) {
  for (Variable& variable : variables) {
    variable.type.record_file.clear();
    hide_paths(variable.members);
  }
}

void hide_paths(Declarations& known) {
  std::vector<FunctionDeclaration*> functions = {&known.entry, &known.reference, &known.host};
  for (FunctionDeclaration& later : known.later_entries) functions.push_back(&later);
  for (FunctionDeclaration* function : functions) {
    function->result.record_file.clear();
    hide_paths(function->parameters);
  }
  hide_paths(known.tiling.members);
  hide_paths(known.device_variables);
}

}  // namespace

std::string spec_id(const StoredSpec& stored) {
  if (!stored.files.has_text()) return stored.id;
  auto sorted = nlohmann::json::object();
  for (const char* key : {"kernel", "tiling", "knobs", "constraints", "constants", "args", "grid", "block",
                          "shared_bytes", "reference", "then", "repeat", "configs", "symbols", "objective"}) {
    if (stored.document.contains(key)) sorted[key] = nlohmann::json::parse(dump(stored.document[key]));
  }
  drop_data_paths(sorted);
  const SourceFiles& files = stored.files;
  std::map<std::string, std::string> checksums = files.unread;
  for (const auto& [path, text] : files.texts) checksums[path] = hash_text(text);
  for (const auto& [path, file] : files.pinned_headers) checksums[path] = file.checksum;
  // As a Hasher of the paths and the texts would have it.
  std::string digests = hash_text(kStoredFormat) + hash_text(dump(sorted));
  for (const auto& [path, checksum] : checksums) digests += hash_text(path) + checksum;
  for (const PinnedFile& library : files.libraries) digests += library.checksum;
  return hash_text(digests);
}

std::map<std::string, std::string> data_files(const StoredSpec& stored) {
  std::map<std::string, std::string> paths;
  find_data_files(stored.document, paths);
  return paths;
}

std::string write_stored_spec(const StoredSpec& stored) {
  const SourceFiles& files = stored.files;
  const bool is_whole =
      files.has_text() && files.unread.empty() && files.pinned_headers.empty() && files.libraries.empty();
  Json document = {{"format", kStoredFormat},
                   {"version", is_whole ? 1 : kStoredVersion},
                   {"id", spec_id(stored)},
                   {"spec", stored.document},
                   {"declarations", Json::parse(dump(nlohmann::json(stored.declarations)))},
                   {"include_folders", stored.files.include_folders},
                   {"files", Json::object()}};
  for (const auto& [path, text] : stored.files.texts)
    document["files"][bytes_as_text(path)] = bytes_as_text(text);
  for_each_further_part(files, [&](const char* key, const auto& part) {
    if (!part.empty()) document[key] = Json::parse(dump(recode(part, bytes_as_text)));
  });
  return dump(document);
}

bool is_stored_spec(std::string_view text) {
  return text.substr(0, 64).find(fmt::format("\"{}\"", kStoredFormat)) != std::string_view::npos;
}

StoredSpec read_stored_spec(std::string_view text) {
  try {
    const Json document = Json::parse(text);
    if (document.at("version") > kStoredVersion)
      bad_input("a stored kernel spec cannot be read: a later release wrote it");
    StoredSpec stored{document.at("spec"),
                      {{}, document.at("include_folders").get<std::vector<std::string>>()},
                      nlohmann::json::parse(dump(document.at("declarations"))).get<Declarations>(),
                      document.at("id")};
    for (const auto& [path, bytes] : document.at("files").items())
      stored.files.texts[text_as_bytes(path)] = text_as_bytes(bytes.get<std::string>());
    for_each_further_part(stored.files, [&](const char* key, auto& part) {
      if (document.contains(key))
        recode(nlohmann::json::parse(dump(document[key])), text_as_bytes).get_to(part);
    });
    // The files are written out to be compiled, and must stay inside their folder.
    const auto is_inside = [](const auto& file) {
      return file.first == join_path("", file.first) && !file.first.starts_with('/') &&
             !file.first.starts_with("../");
    };
    if (document.at("id") == spec_id(stored) && std::ranges::all_of(stored.files.texts, is_inside) &&
        std::ranges::all_of(stored.files.pinned_headers, is_inside))
      return stored;
  } catch (const Json::exception& error) {
    bad_input("a stored kernel spec cannot be read: {}", error.what());
  }
  bad_input("a stored kernel spec cannot be read: it is damaged");
}

std::string without_user_text(std::string_view stored_source) {
  if (!is_stored_spec(stored_source)) return std::string(stored_source);
  StoredSpec stored = read_stored_spec(stored_source);
  if (!stored.files.has_text()) return std::string(stored_source);
  stored.files = {};
  if (Json& kernel = stored.document["kernel"]; kernel.is_object()) {
    for (const char* key : {"options", "include_dirs"}) kernel.erase(key);
  }
  hide_paths(stored.document);
  hide_paths(stored.declarations);
  return write_stored_spec(stored);
}

void refuse_without_text(std::string_view name) {
  bad_input("this copy of {} holds none of its source, so it cannot be compiled: pass the spec's file",
            name.empty() ? "the kernel" : quote_name(name));
}

}  // namespace autotune::driver
