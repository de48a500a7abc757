// Reads a store or a bundle in order to copy from it. Every file is checked, and no link is followed out of
// it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/store/store.h"

namespace autotune::driver {

// A build with the contents of its libraries and of its op's values.
struct BuildFiles {
  Manifest manifest;
  std::map<std::string, std::string> contents;  // by checksum
};

struct NameFile {
  std::string label;  // its hash
  NamedOp op;
};

class SourceStore {
 public:
  // Throws Unavailable if the folder is closed to this user.
  explicit SourceStore(const std::string& root);

  std::vector<std::string> op_ids();
  std::vector<Manifest> builds(const std::string& op_id);
  // With at most `ranks` kernels in a bucket (0 is all). A damaged one gives its place to the next, and a
  // build with none left gives nothing.
  std::optional<BuildFiles> load(Manifest manifest, int ranks = 0);
  std::map<std::string, std::string> remark_files(const std::string& op_id);  // contents, by file name
  std::vector<NameFile> names();  // oldest first, and with nothing that holds only in this store
  std::optional<std::string> database_path();

  // A line for each thing that was passed over, and why.
  const std::vector<std::string>& problems() const { return problems_; }

 private:
  // Where the path leads. Nothing if that is nowhere, or outside.
  std::optional<std::string> resolve(const std::string& path);
  std::vector<std::string> hashes_in(const std::string& folder);
  std::optional<std::string> read(const std::string& path);
  std::optional<Manifest> read_build(const std::string& op_id, const std::string& build_id);
  bool add_file(BuildFiles& files, const std::string& path, const std::string& checksum);
  std::optional<BuildFiles> load_once(Manifest manifest, int ranks);

  Store store_;
  std::vector<std::string> problems_;
};

}  // namespace autotune::driver
