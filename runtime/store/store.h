// The committed kernels of a store or a bundle. docs/reference/store.md describes the layout.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/manifest.h"
#include "runtime/store/naming.h"

namespace autotune {

// One bucket's result, with the contents of its files. `commit` fills in the checksums.
struct Commit {
  StoredOp op;
  StoredBuild build;
  Bucket bucket;
  std::vector<std::string_view> libraries;  // one for each of the bucket's ranks
  std::vector<std::string_view> values;     // of the inputs that ship with the op, as dense bytes
  std::string alias;                        // a second name to find the op by: its C identifier
  Naming naming;
};

// An op as one of its names knows it: graphs that compute the same may call their tensors differently.
struct NamedOp {
  std::string id;
  std::string name;       // raw text
  std::string signature;  // for read_signature(); this and the name are empty if the op was asked for by id
  Naming naming;
};

// Only a path: making one touches no file, and reading takes no lock.
class Store {
 public:
  // If `root` is empty: $AUTOTUNE_HOME, $XDG_CACHE_HOME/autotune or ~/.cache/autotune. Throws Unavailable if
  // none is set.
  explicit Store(const std::string& root = "");

  const std::string& root() const { return root_; }  // absolute
  std::string database_path() const { return root_ + "/search.db"; }
  // A bundle is a read-only store, marked by a bundle.json.
  bool is_bundle() const;
  // Makes the store's folder, private to its user. Throws Unavailable if it cannot be written, or is another
  // user's.
  void create() const;
  // Throws Unavailable if the store is there and closed to this user, which lookups would take for a miss.
  void require_readable() const;

  std::vector<std::string> op_ids() const;
  // What an op id, a name, an alias or a model's file name stands for. Throws BadInput if several ops share
  // it.
  std::optional<NamedOp> find_name(std::string_view id_or_name) const;
  // The same, where only the id is wanted.
  std::optional<std::string> resolve(std::string_view id_or_name) const;

  // Every manifest of the op that can be read. `notes` gets a line for each that cannot.
  std::vector<Manifest> builds(const std::string& op_id, std::vector<std::string>* notes = nullptr) const;
  // Those that this machine can run, best first: nearest to `threads`, then tuned on this model, then with
  // the most features, then the latest.
  std::vector<Manifest> runnable_builds(const std::string& op_id, std::string_view device, int threads,
                                        std::vector<std::string>* notes = nullptr) const;
  // Nothing if it is absent or damaged. Throws Unavailable if it is of a later format.
  std::optional<Manifest> build(const std::string& op_id, const std::string& build_id) const;

  std::string library_path(const Manifest& manifest, const RankedKernel& kernel) const;
  std::string value_path(const std::string& op_id, const std::string& checksum) const;
  // Whether the bucket's libraries and the op's values are all there, and match their checksums.
  bool is_intact(const Manifest& manifest, const Bucket& bucket) const;

  // Adds the bucket to its build, in place of one tuned at the same sizes, and claims the op's names for it.
  // A provisional bucket does not replace an intact final one. Safe beside readers and other writers: after
  // any failure they see the old result or the new. Returns the manifest as it now is. Throws Unavailable.
  Manifest commit(Commit commit) const;
  // Claims a name and its alias for an op that is committed already.
  void add_name(const StoredOp& op, std::string_view alias, const Naming& naming = {}) const;

  // Removes a kernel that has proved wrong from every bucket of the build. A bucket or a build with no other
  // goes, and a bucket that loses its best becomes provisional. Processes that serve it stop when they next
  // look at the store. It works on a bundle too, whose lock it takes, as a BundleWriter does, and whose index
  // it leaves to the caller. As safe as a commit. Throws Unavailable.
  void withdraw(const std::string& op_id, const std::string& build_id, const std::string& library_checksum,
                std::string_view config_text) const;
  // Whether it was withdrawn, and has not been committed since.
  bool is_withdrawn(const std::string& op_id, const RankedKernel& kernel) const;

  // A remark is a text kept with an op, which need have no build. Export, import and gc carry it with the op.
  // It replaces the one of that name whole or not at all. Throws Unavailable.
  void put_remark(const std::string& op_id, std::string_view name, std::string_view text) const;
  // Nothing if it is absent or damaged.
  std::optional<std::string> remark(const std::string& op_id, std::string_view name) const;
  // The texts of all that are intact, by name.
  std::map<std::string, std::string> remarks(const std::string& op_id) const;

 private:
  std::string root_;
};

}  // namespace autotune
