#include "driver/bundle/bundle_writer.h"

#include <filesystem>
#include <random>

#include "driver/bundle/bundle_index.h"
#include "runtime/base/error.h"

namespace autotune::driver {

namespace fs = std::filesystem;

BundleWriter::BundleWriter(const std::string& folder) : place_(folder), filling_(place_) {
  std::error_code error;
  if (!fs::exists(place_.root(), error)) {
    const fs::path place = place_.root();
    filling_ = Store(place.parent_path() / fmt::format(".tmp-bundle-{:08x}", std::random_device()()));
    make_folders(filling_.root(), Access::Umask);
    return;
  }
  if (!fs::is_directory(place_.root(), error)) bad_input("{} is a file, and a bundle is a folder", folder);
  only_writer_.emplace(place_.root());
  require_known_bundle_format(place_.root());
  if (place_.is_bundle()) return;
  for (const std::string& name : list_folder(place_.root())) {
    if (!name.starts_with(".tmp-") && name != "lost+found")
      bad_input("{} is not a bundle, and is not empty: it has {}", folder, name);
  }
  publish_bundle_index(place_);  // first, so that an export which is cut short can be repeated
}

BundleWriter::~BundleWriter() {
  std::error_code ignored;
  if (filling_.root() != place_.root()) fs::remove_all(filling_.root(), ignored);
}

void BundleWriter::finish() {
  publish_bundle_index(filling_);
  if (filling_.root() == place_.root()) return;
  std::error_code error;
  fs::rename(filling_.root(), place_.root(), error);
  if (error) fail(ErrorKind::Unavailable, "cannot make {}: {}", place_.root(), error.message());
  filling_ = place_;
  sync_folder(fs::path(place_.root()).parent_path());
}

}  // namespace autotune::driver
