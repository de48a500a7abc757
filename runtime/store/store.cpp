#include "runtime/store/store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>
#include <tuple>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"
#include "runtime/store/names.h"
#include "runtime/store/usage.h"
#include "runtime/system/cpu.h"
#include "runtime/system/environment.h"
#include "runtime/system/files.h"

namespace autotune {
namespace {

using layout::build_folder;
using layout::op_folder;
using layout::publish_unless_present;

std::string default_store_root() {
  if (std::string home = environment_variable("AUTOTUNE_HOME"); !home.empty()) return home;
  if (const std::string cache = environment_variable("XDG_CACHE_HOME"); !cache.empty())
    return cache + "/autotune";
  if (const std::string home = home_folder(); !home.empty()) return home + "/.cache/autotune";
  fail(ErrorKind::Unavailable, "there is no store: name one, or set AUTOTUNE_HOME or HOME");
}

std::string remark_path(const std::string& root, const std::string& op_id, std::string_view name) {
  return layout::remarks_folder(root, op_id) + "/" + hash_text(name);
}

bool file_matches(const std::string& path, const std::string& checksum) {
  const auto bytes = try_read_file(path);
  return bytes && hash_text(*bytes) == checksum;
}

// Throws WorkFailed if it is damaged, and Unavailable if it is of a later format or cannot be read now: a
// commit that took that for damage would drop the other buckets.
std::optional<Manifest> load_manifest(const std::string& root, const std::string& op_id,
                                      const std::string& build_id) {
  const std::string path = build_folder(root, op_id, build_id) + "/manifest.json";
  const auto text = try_read_file(path);
  if (!text && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  try {
    if (!text) {
      fail(errno == EISDIR || errno == EINVAL ? ErrorKind::WorkFailed : ErrorKind::Unavailable, "{}",
           std::generic_category().message(errno));
    }
    Manifest manifest = read_manifest(*text);
    if (manifest.op.id != op_id || manifest.build.id != build_id) {
      fail(ErrorKind::WorkFailed, "the manifest belongs in another folder");
    }
    return manifest;
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", path, error.what());
  }
}

// Empty if this machine can run the build.
std::string why_not_runnable(const StoredBuild& build, std::string_view device) {
  // A caller asks by where its tensors are.
  const bool takes_host_tensors = build.device == "opencl" && device == "cpu";
  if (build.device != device && !takes_host_tensors)
    return fmt::format("is for {}, not {}", build.device, device);
  if (build.architecture != host_cpu().architecture) {
    return fmt::format("is for {}, and this machine is {}", build.architecture, host_cpu().architecture);
  }
  std::string reason;
  for (const std::string& feature : missing_cpu_features(build.features)) {
    reason += (reason.empty() ? "needs CPU features that this machine lacks: " : ", ") + feature;
  }
  return reason;
}

// Whoever may write to the folder could swap the code in it. A sticky one, such as /tmp, is safe as it is.
void close_to_other_writers(const std::string& folder) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || status.st_uid != geteuid()) return;
  if ((status.st_mode & S_IWOTH) != 0 && (status.st_mode & S_ISVTX) == 0)
    chmod(folder.c_str(), status.st_mode & ~(S_IFMT | S_IWGRP | S_IWOTH));
}

bool belongs_to_another_user(const std::string& folder) {
  struct stat theirs{};
  if (stat(folder.c_str(), &theirs) != 0 || theirs.st_uid == geteuid()) return false;
  // Some mounts show every file under one owner, so only a new file says whose ours are.
  std::string probe = folder + "/.tmp-XXXXXX";
  const int descriptor = mkostemp(probe.data(), O_CLOEXEC);
  if (descriptor < 0) return true;
  struct stat ours{};
  fstat(descriptor, &ours);
  close(descriptor);
  unlink(probe.c_str());
  return ours.st_uid != theirs.st_uid;
}

}  // namespace

Store::Store(const std::string& root) : root_(expand_home(root.empty() ? default_store_root() : root)) {
  if (!root_.starts_with('/')) {
    const std::unique_ptr<char, void (*)(void*)> here(getcwd(nullptr, 0), std::free);
    if (!here) fail(ErrorKind::Unavailable, "cannot find the store {}: the working folder is gone", root_);
    root_ = fmt::format("{}/{}", here.get(), root_);
  }
  while (root_.size() > 1 && root_.ends_with('/')) root_.pop_back();
}

bool Store::is_bundle() const { return access((root_ + "/bundle.json").c_str(), F_OK) == 0; }

void Store::create() const {
  if (is_bundle())
    fail(ErrorKind::Unavailable, "{} is a bundle, which is read-only: tune in a store, and export again",
         root_);
  constexpr const char* kRemedy = "name another store, or set AUTOTUNE_HOME to a folder that can be written";
  try {
    make_folders(root_ + "/kernels");
  } catch (const Error& error) {
    fail(error.kind(), "{}; {}", error.what(), kRemedy);
  }
  for (const std::string& folder : {root_, root_ + "/kernels"}) {
    if (access(folder.c_str(), W_OK | X_OK) != 0) {
      fail(ErrorKind::Unavailable, "cannot write to the store {}: {}; {}", root_,
           std::generic_category().message(errno), kRemedy);
    }
    close_to_other_writers(folder);
  }
  if (belongs_to_another_user(root_ + "/kernels")) {
    fail(ErrorKind::Unavailable,
         "the store {} belongs to another user, and a store is private since it holds code: use your own",
         root_);
  }
}

void Store::require_readable() const {
  if (access((root_ + "/kernels").c_str(), R_OK | X_OK) != 0 && errno == EACCES) {
    fail(
        ErrorKind::Unavailable,
        "cannot read {}: permission denied. A store is private to its user; `autotune export` makes a bundle "
        "that others can read",
        root_);
  }
}

std::vector<std::string> Store::op_ids() const {
  require_readable();
  std::vector<std::string> ids = list_folder(root_ + "/kernels");
  std::erase_if(ids, [](const std::string& name) { return !is_hash(name); });
  return ids;
}

std::optional<NamedOp> Store::find_name(std::string_view id_or_name) const {
  const std::string label(id_or_name);
  if (is_hash(label) && access(op_folder(root_, label).c_str(), F_OK) == 0) return NamedOp{label};
  std::optional<NamedOp> found = names::find(root_, label);
  if (!found) require_readable();
  return found;
}

std::optional<std::string> Store::resolve(std::string_view id_or_name) const {
  const auto op = find_name(id_or_name);
  return op ? std::optional(op->id) : std::nullopt;
}

std::vector<Manifest> Store::builds(const std::string& op_id, std::vector<std::string>* notes) const {
  std::vector<Manifest> manifests;
  const std::vector<std::string> names = list_folder(op_folder(root_, op_id));
  if (names.empty()) require_readable();
  for (const std::string& name : names) {
    if (!is_hash(name)) continue;
    try {
      if (auto manifest = load_manifest(root_, op_id, name)) manifests.push_back(std::move(*manifest));
    } catch (const Error& error) {
      if (notes != nullptr) notes->emplace_back(error.what());
    }
  }
  return manifests;
}

std::vector<Manifest> Store::runnable_builds(const std::string& op_id, std::string_view device, int threads,
                                             std::vector<std::string>* notes) const {
  std::vector<Manifest> manifests = builds(op_id, notes);
  std::erase_if(manifests, [&](const Manifest& manifest) {
    const std::string reason = why_not_runnable(manifest.build, device);
    if (!reason.empty() && notes != nullptr) {
      notes->push_back(fmt::format("build {} ({}) {}", manifest.build.id, manifest.build.target, reason));
    }
    return !reason.empty();
  });
  const auto cost = [wanted = std::max(threads, 1)](const Manifest& manifest) {
    const auto [few, many] = std::minmax(manifest.build.threads, wanted);
    const bool provisional = std::all_of(manifest.buckets.begin(), manifest.buckets.end(),
                                         [](const Bucket& bucket) { return bucket.provisional; });
    return std::tuple(static_cast<double>(many) / few, manifest.build.model != host_cpu().model,
                      -std::ssize(manifest.build.features), provisional, -manifest.updated);
  };
  std::sort(manifests.begin(), manifests.end(),
            [&](const Manifest& a, const Manifest& b) { return cost(a) < cost(b); });
  return manifests;
}

std::optional<Manifest> Store::build(const std::string& op_id, const std::string& build_id) const {
  try {
    return load_manifest(root_, op_id, build_id);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::WorkFailed) throw;
    return std::nullopt;
  }
}

std::string Store::library_path(const Manifest& manifest, const RankedKernel& kernel) const {
  return build_folder(root_, manifest.op.id, manifest.build.id) + "/" +
         layout::library_name(manifest, kernel);
}

std::string Store::value_path(const std::string& op_id, const std::string& checksum) const {
  return op_folder(root_, op_id) + "/" + checksum + ".bin";
}

bool Store::is_intact(const Manifest& manifest, const Bucket& bucket) const {
  for (const RankedKernel& kernel : bucket.ranking) {
    if (!file_matches(library_path(manifest, kernel), kernel.checksum)) return false;
  }
  return std::all_of(manifest.op.values.begin(), manifest.op.values.end(), [&](const std::string& checksum) {
    return file_matches(value_path(manifest.op.id, checksum), checksum);
  });
}

Manifest Store::commit(Commit commit) const {
  Bucket& bucket = commit.bucket;
  if (commit.libraries.empty() || commit.libraries.size() != bucket.ranking.size()) {
    internal_error("a commit needs one library for each rank");
  }
  const std::string folder = build_folder(root_, commit.op.id, commit.build.id);
  create();
  const FileLock no_gc = layout::lock_writers(root_);
  make_folders(folder);
  const FileLock lock(folder + "/.lock");

  Manifest manifest = build(commit.op.id, commit.build.id).value_or(Manifest{});
  const auto same_sizes = [&](const Bucket& other) { return other.tuned_at == bucket.tuned_at; };
  const auto old = std::find_if(manifest.buckets.begin(), manifest.buckets.end(), same_sizes);
  if (old != manifest.buckets.end() && bucket.provisional && !old->provisional && is_intact(manifest, *old)) {
    add_name(commit.op, commit.alias, commit.naming);
    return manifest;
  }

  manifest.op = std::move(commit.op);
  manifest.build = std::move(commit.build);
  manifest.op.values.clear();
  for (const std::string_view bytes : commit.values) {
    manifest.op.values.push_back(hash_text(bytes));
    publish_unless_present(value_path(manifest.op.id, manifest.op.values.back()), bytes);
  }
  for (std::size_t rank = 0; rank < bucket.ranking.size(); ++rank) {
    bucket.ranking[rank].checksum = hash_text(commit.libraries[rank]);
    publish_unless_present(library_path(manifest, bucket.ranking[rank]), commit.libraries[rank]);
    unlink(layout::withdrawal_path(root_, manifest.op.id, bucket.ranking[rank]).c_str());
  }
  std::erase_if(manifest.buckets, same_sizes);
  const auto later = std::find_if(manifest.buckets.begin(), manifest.buckets.end(),
                                  [&](const Bucket& other) { return other.tuned_at > bucket.tuned_at; });
  manifest.buckets.insert(later, std::move(bucket));
  manifest.updated = microseconds_since_1970();

  layout::publish_manifest(root_, manifest);
  add_name(manifest.op, commit.alias, commit.naming);
  return manifest;
}

void Store::add_name(const StoredOp& op, std::string_view alias, const Naming& naming) const {
  create();
  const FileLock no_gc = layout::lock_writers(root_);
  NamedOp named{op.id, op.name, write_signature(op.signature), naming};
  if (!naming.path.empty()) {
    std::error_code ignored;
    const std::filesystem::path from = std::filesystem::canonical(root_, ignored);
    named.naming.id_from_store =
        hash_text(std::filesystem::path(naming.path).lexically_relative(from).native());
  }
  // A claim from the future is another clock's, and must not hold its name until then.
  for (const std::string& label : names::labels_of(named, alias))
    names::claim(root_, label, named, microseconds_since_1970());
}

// After the checksum come the name, a line end and the text.
void Store::put_remark(const std::string& op_id, std::string_view name, std::string_view text) const {
  const std::string path = remark_path(root_, op_id, name);
  create();
  const FileLock no_gc = layout::lock_writers(root_);
  publish_unless_present(path, layout::seal(fmt::format("{}\n{}", name, text)));
  usage::start_record(layout::remarks_folder(root_, op_id));
}

std::optional<std::string> Store::remark(const std::string& op_id, std::string_view name) const {
  const std::string path = remark_path(root_, op_id, name);
  const auto text = layout::unseal(try_read_file(path).value_or(""));
  if (text) usage::note(*this, layout::remarks_folder(root_, op_id), path);
  const std::string heading = fmt::format("{}\n", name);
  return text && text->starts_with(heading) ? std::optional(text->substr(heading.size())) : std::nullopt;
}

std::map<std::string, std::string> Store::remarks(const std::string& op_id) const {
  const std::string folder = layout::remarks_folder(root_, op_id);
  std::map<std::string, std::string> found;
  for (const std::string& file : list_folder(folder)) {
    const auto text =
        is_hash(file) ? layout::unseal(try_read_file(folder + "/" + file).value_or("")) : std::nullopt;
    const std::size_t end = text ? text->find('\n') : std::string::npos;
    if (end == std::string::npos) continue;
    if (found.empty()) usage::note(*this, folder, folder + "/" + file);
    found[text->substr(0, end)] = text->substr(end + 1);
  }
  return found;
}

}  // namespace autotune
