// The folder that an export fills.
#pragma once

#include <optional>
#include <string>

#include "driver/core/worker.h"
#include "runtime/store/store.h"
#include "runtime/system/files.h"
#include "runtime/system/folder_lock.h"

namespace autotune::driver {

// A new bundle is made beside its place and moved there at the end, so it appears whole or not at all. An
// empty folder or an older bundle is written in place, which its readers survive as they do a commit.
// If this process is killed, a worker removes the unfinished folder; failing that, the next writer does.
class BundleWriter {
 public:
  // Throws BadInput if something else is there, and Unavailable.
  explicit BundleWriter(const std::string& folder);
  ~BundleWriter();
  BundleWriter(const BundleWriter&) = delete;
  BundleWriter& operator=(const BundleWriter&) = delete;

  const Store& store() const { return filling_; }
  void finish();

 private:
  void begin_beside_place();

  Store place_;
  Store filling_;
  std::optional<FolderLock> only_writer_;
  std::optional<Worker> cleaner_;
};

}  // namespace autotune::driver
