#include "driver/bundle/bundle_writer.h"

#include <unistd.h>

#include <filesystem>
#include <random>
#include <string_view>

#include "driver/core/serve.h"
#include "driver/results/bundle_index.h"
#include "runtime/base/error.h"

namespace autotune::driver {

namespace fs = std::filesystem;

namespace {

constexpr std::string_view kUnfinishedPrefix = ".tmp-bundle-";

// A writer locks its folder before it puts anything else there, and for as long as it lives.
void remove_abandoned_bundles(const std::string& parent) {
  for (const std::string& name : list_folder(parent)) {
    const std::string path = parent + "/" + name;
    std::error_code error;
    if (name.starts_with(kUnfinishedPrefix) && fs::is_directory(fs::symlink_status(path, error)) &&
        list_folder(path).size() > 1 && !FolderLock::is_held(path))
      remove_folder(path);
  }
}

void remove_half_written_files(const std::string& folder) {
  for (const std::string& name : list_folder(folder)) {
    const std::string path = folder + "/" + name;
    if (std::error_code error; fs::is_directory(fs::symlink_status(path, error))) {
      remove_half_written_files(path);
    } else if (name.starts_with(".tmp-")) {
      unlink(path.c_str());
    }
  }
}

}  // namespace

void BundleWriter::begin_beside_place() {
  const std::string parent = fs::path(place_.root()).parent_path();
  filling_ = Store(fmt::format("{}/{}{:08x}", parent, kUnfinishedPrefix, std::random_device()()));
  if (const std::optional<std::string> program = find_worker(kWorkerProgram))
    cleaner_.emplace(Worker::Command{*program, "clean", filling_.root()}).start();
  make_folders(filling_.root(), Access::Umask);
  only_writer_.emplace(filling_.root());
}

BundleWriter::BundleWriter(const std::string& folder) : place_(folder), filling_(place_) {
  std::error_code error;
  remove_abandoned_bundles(fs::path(place_.root()).parent_path());
  if (!fs::exists(place_.root(), error)) {
    begin_beside_place();
    return;
  }
  if (!fs::is_directory(place_.root(), error)) bad_input("{} is a file, and a bundle is a folder", folder);
  only_writer_.emplace(place_.root());
  require_known_bundle_format(place_.root());
  if (place_.is_bundle()) {
    for (const char* part : {"/kernels", "/names"}) remove_half_written_files(place_.root() + part);
    return;
  }
  for (const std::string& name : list_folder(place_.root())) {
    if (!name.starts_with(".tmp-") && name != "lost+found")
      bad_input("{} is not a bundle, and is not empty: it has {}. Name a new or empty folder", folder, name);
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
