// Takes a kernel that has proved wrong out of a store.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "runtime/base/error.h"
#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"
#include "runtime/store/store.h"
#include "runtime/store/store_watch.h"
#include "runtime/system/folder_lock.h"

namespace autotune {
namespace {

// With the manifest gone first, a crash leaves only litter.
void remove_build(const std::string& folder, const Manifest& emptied) {
  if (unlink((folder + "/manifest.json").c_str()) != 0) {
    fail(ErrorKind::Unavailable, "cannot remove {}/manifest.json: {}", folder,
         std::generic_category().message(errno));
  }
  sync_folder(folder);
  for (const std::string& path : layout::unlisted_files(folder, emptied)) unlink(path.c_str());
  rmdir(folder.c_str());  // a store's stays, for its lock
}

void withdraw_locked(const Store& store, const std::string& op_id, const std::string& build_id,
                     const RankedKernel& unwanted, Access access) {
  const std::string& root = store.root();
  // First, so that a server which sees the kernel go can tell that from damage.
  layout::publish_unless_present(layout::withdrawal_path(root, op_id, unwanted), "", access);
  std::optional<Manifest> manifest = store.build(op_id, build_id);
  const auto matches = [&](const RankedKernel& kernel) {
    return kernel.checksum == unwanted.checksum && kernel.config == unwanted.config;
  };
  if (!manifest || !layout::remove_ranks(*manifest, matches)) return;
  if (manifest->buckets.empty()) {
    remove_build(layout::build_folder(root, op_id, build_id), *manifest);
  } else {
    // Readers tell by this that the manifest was replaced. Losing a kernel must not make it the latest build.
    ++manifest->updated;
    layout::publish_manifest(root, *manifest, access);
  }
  mark_withdrawal(root, access);
}

}  // namespace

bool layout::remove_ranks(Manifest& manifest, const std::function<bool(const RankedKernel&)>& matches) {
  bool found = false;
  for (Bucket& bucket : manifest.buckets) {
    bucket.provisional |= matches(bucket.ranking.front());
    found |= std::erase_if(bucket.ranking, matches) > 0;
  }
  std::erase_if(manifest.buckets, [](const Bucket& bucket) { return bucket.ranking.empty(); });
  return found;
}

void Store::withdraw(const std::string& op_id, const std::string& build_id,
                     const std::string& library_checksum, std::string_view config_text) const {
  const RankedKernel unwanted{library_checksum, canonical_config(config_text)};
  const std::string folder = layout::build_folder(root_, op_id, build_id);
  if (!path_exists(folder)) return;
  if (is_bundle()) {
    const FolderLock only_writer(root_);
    return withdraw_locked(*this, op_id, build_id, unwanted, Access::Umask);
  }
  create();
  const FileLock no_gc = layout::lock_writers(root_);
  if (!path_exists(folder)) return;
  const FileLock lock(folder + "/.lock");
  withdraw_locked(*this, op_id, build_id, unwanted, Access::Private);
}

bool Store::is_withdrawn(const std::string& op_id, const RankedKernel& kernel) const {
  return path_exists(layout::withdrawal_path(root_, op_id, kernel));
}

}  // namespace autotune
