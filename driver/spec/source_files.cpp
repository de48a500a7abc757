#include "driver/spec/source_files.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include "runtime/base/error.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxBytes = 16 << 20;
constexpr std::string_view kNamesItsSubject[] = {"define", "undef", "ifdef", "ifndef", "defined"};
constexpr std::string_view kHeaderEndings[] = {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".def"};

bool is_identifier_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// The length of the comment, literal, word or single character that `text` starts with.
std::size_t token_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find('\n'), text.size());
  if (text.starts_with("/*")) return std::min(text.find("*/", 2), text.size() - 2) + 2;
  std::size_t length = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (length < text.size() && text[length] != text[0] && text[length] != '\n')
      length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  const bool is_number = text[0] >= '0' && text[0] <= '9';
  while (is_identifier_letter(text[0]) && length < text.size() &&
         (is_identifier_letter(text[length]) || (is_number && text[length] == '\''))) {
    ++length;
  }
  return length;
}

// `text` follows the word include. Returns how much of it was the name.
std::size_t scan_include(std::string_view text, SourceScan& scan) {
  const std::size_t open = text.find_first_not_of(" \t(");
  if (open == std::string_view::npos) return 0;
  if (text[open] != '"' && text[open] != '<') {
    scan.has_computed_include |= is_identifier_letter(text[open]);
    return 0;
  }
  const std::size_t close = text.find_first_of(text[open] == '"' ? "\"\n" : ">\n", open + 1);
  if (close == std::string_view::npos) return 0;
  scan.includes.push_back({std::string(text.substr(open + 1, close - open - 1)), text[open] == '"'});
  return close + 1;
}

bool is_file(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

}  // namespace

SourceScan scan_source(std::string_view text) {
  SourceScan scan;
  std::string_view previous;
  while (!text.empty()) {
    const std::string_view token = text.substr(0, token_length(text));
    text.remove_prefix(token.size());
    if ((previous == "#" && token.starts_with("include")) || token == "__has_include") {
      text.remove_prefix(scan_include(text, scan));
    } else if (previous == "_Pragma" && token.starts_with('"')) {
      for (const auto& [name, count] : scan_source(token.substr(1)).uses) scan.uses[name] += count;
    } else if (is_identifier_letter(token[0]) && std::ranges::count(kNamesItsSubject, previous) == 0) {
      ++scan.uses[std::string(token)];
    }
    if (token != " " && token != "\t" && token != "(") previous = token;
  }
  return scan;
}

bool SourceFiles::reaches(const std::string& from, const std::string& to) const {
  std::vector<std::string> seen = {from};
  for (std::size_t next = 0; next < seen.size(); ++next) {
    std::vector<std::string> folders = include_folders;
    folders.push_back(parent_folder(seen[next]));
    for (const SourceScan::Include& include : scan_source(texts.at(seen[next])).includes) {
      for (const std::string& folder : folders) {
        std::string path = join_path(folder, include.name);
        if (texts.contains(path) && std::ranges::count(seen, path) == 0) seen.push_back(std::move(path));
      }
    }
  }
  return std::ranges::count(seen, to) > 0;
}

std::string join_path(const std::string& folder, const std::string& path) {
  std::string joined = (fs::path(folder) / path).lexically_normal();
  if (joined.size() > 1 && joined.ends_with('/')) joined.pop_back();
  return joined;
}

std::string parent_folder(const std::string& path) { return fs::path(path).parent_path(); }

std::string working_folder() {
  std::error_code error;
  std::string folder = fs::current_path(error);
  if (error) fail(ErrorKind::Unavailable, "cannot find the working folder: {}", error.message());
  return folder;
}

std::string real_folder(const std::string& folder) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(folder, error);
  return join_path(error ? folder : real.string(), "");
}

std::string follow_path(const std::string& folder, const std::string& path) {
  std::string joined = join_path(folder, path);
  if (path.find("..") == std::string::npos) return joined;
  std::string real = real_folder(fs::path(folder) / path);
  return real == real_folder(joined) ? joined : real;
}

FileGatherer::FileGatherer(std::vector<std::string> include_folders, std::vector<std::string> last_resorts)
    : include_folders_(std::move(include_folders)), last_resorts_(std::move(last_resorts)) {}

const std::string& FileGatherer::add_file(const std::string& path) {
  added_by_name_.insert(path);
  return read(path);
}

const std::string& FileGatherer::read(const std::string& path) {
  if (const auto known = texts_.find(path); known != texts_.end()) return known->second;
  std::error_code error;
  const std::uintmax_t bytes = fs::file_size(path, error);
  if (error) bad_input("{}: {}", path, error.message());
  bytes_ += bytes;
  if (bytes_ > kMaxBytes) {
    bad_input("with {}, the sources pass {} MiB; name a large library's folder with -isystem, not -I", path,
              kMaxBytes >> 20);
  }
  std::optional<std::string> text = try_read_file(path);
  if (!text) bad_input("{}: {}", path, std::strerror(errno));
  return texts_[path] = std::move(*text);
}

// Empty for a header of the system's, or one that is missing, which is the compiler's to report.
std::string FileGatherer::find(const SourceScan::Include& include, const std::string& includer) {
  if (std::string beside = join_path(parent_folder(includer), include.name);
      include.is_quoted && is_file(beside))
    return beside;
  std::vector<std::string> folders = include_folders_;
  if (include.is_quoted) folders.insert(folders.end(), last_resorts_.begin(), last_resorts_.end());
  for (const std::string& folder : folders) {
    std::string path = join_path(folder, include.name);
    if (!is_file(path)) continue;
    use_folder(folder);
    return path;
  }
  return {};
}

void FileGatherer::add_source(const std::string& path) {
  for (std::vector<std::string> waiting = {path}; !waiting.empty();) {
    const std::string file = std::move(waiting.back());
    waiting.pop_back();
    if (file.empty() || !scanned_.insert(file).second) continue;
    SourceScan scan = scan_source(file == path ? add_file(file) : read(file));
    // A macro could name any header within reach.
    std::vector<std::string> folders;
    if (scan.has_computed_include) (folders = include_folders_).push_back(parent_folder(file));
    for (const std::string& folder : folders) {
      for (const std::string& name : list_folder(folder)) {
        if (std::ranges::count(kHeaderEndings, fs::path(name).extension().string()) > 0)
          scan.includes.push_back({name, true});
      }
    }
    for (const SourceScan::Include& include : scan.includes) waiting.push_back(find(include, file));
  }
}

std::string FileGatherer::root() const {
  std::string root = parent_folder(texts_.begin()->first);
  const auto cover = [&](const std::string& path) {
    while (root != "/" && !path.starts_with(root + "/")) root = parent_folder(root);
  };
  for (const auto& entry : texts_) cover(entry.first);
  for (const std::string& folder : used_folders_) cover(folder + "/");
  return root;
}

std::string FileGatherer::relative(const std::string& path) const {
  return fs::path(path).lexically_relative(root());
}

SourceFiles FileGatherer::files() const {
  SourceFiles files;
  const std::string base = root();
  for (const auto& [path, text] : texts_) files.texts[fs::path(path).lexically_relative(base)] = text;
  for (const auto* folders : {&include_folders_, &last_resorts_}) {
    for (const std::string& folder : *folders) {
      if (used_folders_.contains(folder) && std::ranges::count(files.include_folders, relative(folder)) == 0)
        files.include_folders.push_back(relative(folder));
    }
  }
  return files;
}

}  // namespace autotune::driver
