// The files that a user's source is made of.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "driver/spec/pinned_file.h"

namespace autotune::driver {

// Every branch of an #if counts, since a knob may choose any.
struct SourceScan {
  struct Include {
    std::string name;
    bool is_quoted = false;
  };
  std::vector<Include> includes;
  bool has_computed_include = false;
  std::map<std::string, int>
      uses;  // of each identifier, but not as the subject of #define, #ifndef and the like
};
SourceScan scan_source(std::string_view text);

// Paths are relative to the deepest folder that holds them all, so that moving a project changes nothing.
struct SourceFiles {
  std::map<std::string, std::string> texts;
  std::vector<std::string> include_folders;
  // The checksums of headers that the text names and that no build reads. They are there for the op's id.
  std::map<std::string, std::string> unread;

  // These stay on disk, and a build needs them unchanged.
  std::map<std::string, PinnedFile> pinned_headers;  // by the path of the copy that a build makes
  std::vector<PinnedFile> read_in_place;             // though `texts` has them, as for an absolute #include
  std::vector<PinnedFile> libraries;
  std::vector<std::string> library_folders;  // absolute

  // False for an op from a bundle, which can be run and not compiled.
  bool has_text() const { return !texts.empty(); }
  std::string_view text_of(const std::string& path) const {
    return has_text() ? texts.at(path) : std::string_view();
  }
  // Whether `to` is `from`, or is included by it at any depth.
  bool reaches(const std::string& from, const std::string& to) const;
};

// Without . and .., and with no slash at the end. `path` is taken from `folder` unless it is absolute.
std::string join_path(const std::string& folder, const std::string& path);
std::string parent_folder(const std::string& path);
std::string working_folder();
// With no symbolic link in it.
std::string real_folder(const std::string& folder);
// As join_path, but a .. after a symbolic link leads where it does for the system.
std::string follow_path(const std::string& folder, const std::string& path);

// The files that sources name in so many words, which takes no compiler. Where those are all that the
// compiler reads, they make the op's id, so what this finds must never change. Paths are absolute. Throws
// BadInput.
class FileGatherer {
 public:
  // `last_resorts` are searched only for a quoted name that is nowhere else.
  FileGatherer(std::vector<std::string> include_folders, std::vector<std::string> last_resorts);

  const std::string& add_file(const std::string& path);  // returns its text
  void add_source(const std::string& path);              // with all that it includes
  void use_folder(const std::string& folder) { used_folders_.insert(folder); }

  // These follow the last addition.
  std::string root() const;
  std::string relative(const std::string& path) const;
  const std::set<std::string>& added_by_name() const { return added_by_name_; }
  SourceFiles files() const;

 private:
  std::string find(const SourceScan::Include& include, const std::string& includer);
  const std::string& read(const std::string& path);

  std::vector<std::string> include_folders_, last_resorts_;
  std::map<std::string, std::string> texts_;
  std::set<std::string> added_by_name_, scanned_, used_folders_;
  std::size_t bytes_ = 0;
};

}  // namespace autotune::driver
