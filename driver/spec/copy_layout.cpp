#include "driver/spec/copy_layout.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"

namespace autotune::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kElsewhere = ".elsewhere";
// Every command reads a manifest whole, so the headers of large libraries are left out of it.
constexpr std::uintmax_t kMostLibraryBytesHeld = 256 << 10;

bool is_within(const std::string& path, const std::string& folder) {
  return folder == "/" || path == folder || path.starts_with(folder + "/");
}

void widen_to_hold(std::string& folder, const std::string& to_hold) {
  if (folder.empty()) folder = to_hold;
  while (!is_within(to_hold, folder)) folder = parent_folder(folder);
}

std::string home_of(const std::string& path) {
  return join_path(real_folder(parent_folder(path)), fs::path(path).filename());
}

// A path cannot pass through a folder that is not there.
std::vector<std::string> turns_of(std::string folder, const std::string& name) {
  std::vector<std::string> turns;
  for (const fs::path& part : fs::path(name)) {
    if (part == "..") turns.push_back(folder);
    folder = join_path(folder, part);
  }
  return turns;
}

bool has_folder(const SourceFiles& files, const std::string& folder) {
  const auto holds = [&](const auto& by_path) {
    const auto first = by_path.lower_bound(folder + "/");
    return first != by_path.end() && first->first.starts_with(folder + "/");
  };
  return folder == "." || holds(files.texts) || holds(files.pinned_headers);
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code error;
  return one == other || fs::equivalent(one, other, error);
}

}  // namespace

std::optional<SourceFiles> named_files_if_enough(const FileGatherer& named, const Reads& reads) {
  if (!reads.libraries.empty()) return std::nullopt;
  SourceFiles files = named.files();
  const std::string root = named.root();
  const auto relative = [&](const std::string& path) -> std::string {
    return fs::path(path).lexically_relative(root);
  };
  std::set<std::string> read;
  std::vector<std::string> turns;
  for (const Inclusion& one : reads.inclusions) {
    const std::string asked = join_path(one.folder, one.name);
    const std::string folder = join_path(one.folder, "");
    if (!files.texts.contains(relative(asked)) || !is_same_file(asked, one.file.path) ||
        (one.is_searched && std::ranges::count(files.include_folders, relative(folder)) == 0))
      return std::nullopt;
    read.insert(relative(asked));
    if (one.is_in_place) files.read_in_place.push_back(one.file);
    if (!one.is_in_place) std::ranges::transform(turns_of(folder, one.name), back_inserter(turns), relative);
  }
  for (const std::string& path : named.added_by_name()) read.insert(relative(path));
  for (const auto& [path, text] : files.texts) {
    if (reads.is_complete && !read.contains(path)) files.unread[path] = hash_text(text);
  }
  for (const auto& [path, checksum] : files.unread) files.texts.erase(path);
  const auto is_there = [&](const std::string& folder) { return has_folder(files, folder); };
  return std::ranges::all_of(turns, is_there) ? std::optional(std::move(files)) : std::nullopt;
}

CopyLayout::CopyLayout(Reads reads, const std::vector<std::string>& roots,
                       std::vector<std::string> own_folders)
    : reads_(std::move(reads)), own_folders_(std::move(own_folders)) {
  for (const std::string& root : roots) {
    widen_to_hold(project_, parent_folder(home_of(root)));
    reads_.inclusions.push_back(
        {.folder = parent_folder(root), .name = fs::path(root).filename(), .file = {root}});
  }
  std::map<std::string, std::string> real_folders;
  const auto real = [&](const std::string& folder) {
    const auto [entry, is_new] = real_folders.try_emplace(folder);
    return is_new ? entry->second = real_folder(folder) : entry->second;
  };
  for (const Inclusion& one : reads_.inclusions) {
    const std::string folder = real(one.folder);
    routes_.push_back({folder, join_path(folder, one.name),
                       join_path(real(parent_folder(one.file.path)), fs::path(one.file.path).filename()),
                       turns_of(folder, one.name)});
  }
  const auto span_of = [](const Route& route) {
    std::string span = route.folder;
    widen_to_hold(span, parent_folder(route.asked));
    for (const std::string& turn : route.turns) widen_to_hold(span, parent_folder(turn));
    return span;
  };
  // A name that leads into the project or out of it makes the project larger.
  for (std::string before; before != project_;) {
    before = project_;
    for (const Route& route : routes_) {
      if (is_within(route.folder, project_) || is_within(route.asked, project_))
        widen_to_hold(project_, span_of(route));
    }
  }
  for (const Route& route : routes_) {
    if (!is_within(route.folder, project_)) widen_to_hold(elsewhere_, span_of(route));
    if (!is_within(route.home, project_)) widen_to_hold(elsewhere_, parent_folder(route.home));
  }
}

std::string CopyLayout::in_copy(const std::string& path) const {
  if (is_within(path, project_)) return fs::path(path).lexically_relative(project_);
  return join_path(std::string(kElsewhere), fs::path(path).lexically_relative(elsewhere_));
}

std::string CopyLayout::relative(const std::string& root) const { return in_copy(home_of(root)); }

bool CopyLayout::is_of_library(const Inclusion& inclusion) const {
  return !inclusion.origin.empty() && std::ranges::count(own_folders_, inclusion.origin) == 0;
}

SourceFiles CopyLayout::files() const {
  SourceFiles files{.libraries = reads_.libraries};
  FileGatherer reader({}, {});
  std::map<std::string, std::string> leads_to;
  std::set<std::string> searched;
  for (std::size_t i = 0; i < routes_.size(); ++i) {
    const Inclusion& one = reads_.inclusions[i];
    const Route& route = routes_[i];
    const std::string asked = in_copy(route.asked), home = one.is_data ? asked : in_copy(route.home);
    for (const std::string& path : {asked, home}) {
      if (const std::string& other = leads_to.try_emplace(path, route.home).first->second;
          other != route.home) {
        bad_input(
            "{} and {} would both be copied to {}, as a path leaves a symbolic link by ..; include one by "
            "another name",
            other, route.home, path);
      }
    }
    if (asked != home) {
      const fs::path way = ("/" / fs::path(home)).lexically_relative(("/" / fs::path(asked)).parent_path());
      files.texts[asked] = fmt::format("#include \"{}\"\n", way.string());
    }
    if (is_of_library(one)) {
      files.pinned_headers[home] = one.file;
    } else {
      files.texts[home] = reader.add_file(route.home);
    }
    if (one.is_in_place) files.read_in_place.push_back(one.file);
    if (one.is_searched) searched.insert(one.folder);
  }
  std::erase_if(files.pinned_headers, [&](const auto& header) { return files.texts.contains(header.first); });

  std::uintmax_t library_bytes = 0;
  std::error_code ignored;
  for (const auto& [path, file] : files.pinned_headers) library_bytes += fs::file_size(file.path, ignored);
  if (library_bytes <= kMostLibraryBytesHeld) {
    for (const auto& [path, file] : std::exchange(files.pinned_headers, {}))
      files.texts[path] = reader.add_file(file.path);
  }
  for (const Route& route : routes_) {
    for (const std::string& turn : route.turns) {
      if (!has_folder(files, in_copy(turn))) files.texts[in_copy(turn) + "/.keep"];
    }
  }
  for (const std::string& folder : reads_.folders) {
    if (searched.contains(folder)) files.include_folders.push_back(in_copy(real_folder(folder)));
  }
  return files;
}

}  // namespace autotune::driver
