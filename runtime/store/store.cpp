#include "runtime/store/store.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <set>
#include <system_error>
#include <tuple>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/manifest_json.h"
#include "runtime/system/cpu.h"
#include "runtime/system/files.h"

namespace autotune {
namespace {

std::string environment_text(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Services and `env -i` run with no HOME.
std::string home_folder() {
  if (std::string home = environment_text("HOME"); !home.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::string room(1 << 14, '\0');
  getpwuid_r(getuid(), &entry, room.data(), room.size(), &found);
  return found != nullptr ? found->pw_dir : "";
}

std::string default_store_root() {
  if (std::string home = environment_text("AUTOTUNE_HOME"); !home.empty()) return home;
  if (const std::string cache = environment_text("XDG_CACHE_HOME"); !cache.empty())
    return cache + "/autotune";
  if (const std::string home = home_folder(); !home.empty()) return home + "/.cache/autotune";
  fail(ErrorKind::Unavailable, "there is no store: name one, or set AUTOTUNE_HOME or HOME");
}

std::string op_folder(const std::string& root, const std::string& op_id) {
  if (!is_hash(op_id)) bad_input("'{}' is not an op id", op_id);
  return root + "/kernels/" + op_id;
}

std::string build_folder(const std::string& root, const std::string& op_id, const std::string& build_id) {
  if (!is_hash(build_id)) bad_input("'{}' is not a build id", build_id);
  return op_folder(root, op_id) + "/" + build_id;
}

std::string label_folder(const std::string& root, std::string_view label) {
  return root + "/names/" + hash_text(label);
}

// A file under names/ is a checksum of the rest, the op id, the signature and the name, each with a line end.
std::string name_file_text(const StoredOp& op) {
  const std::string rest = fmt::format("{}\n{}\n{}\n", op.id, write_signature(op.signature), op.name);
  return hash_text(rest) + "\n" + rest;
}

// Nothing if it is absent or damaged.
std::optional<NamedOp> read_name_file(const std::string& path) {
  const std::string text = try_read_file(path).value_or("");
  std::string_view rest = text;
  const auto take_line = [&] {
    const std::string line(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    return line;
  };
  const std::string checksum = take_line();
  if (checksum != hash_text(rest)) return std::nullopt;
  NamedOp op;
  op.id = take_line();
  op.signature = take_line();
  op.name = rest.substr(0, rest.size() - 1);
  return op;
}

bool file_matches(const std::string& path, const std::string& checksum) {
  const auto bytes = try_read_file(path);
  return bytes && hash_text(*bytes) == checksum;
}

void publish_unless_present(const std::string& path, std::string_view bytes) {
  if (try_read_file(path) != bytes) publish_file(path, bytes);
}

// Throws WorkFailed if it is damaged, and Unavailable if it is of a later format.
std::optional<Manifest> load_manifest(const std::string& root, const std::string& op_id,
                                      const std::string& build_id) {
  const std::string path = build_folder(root, op_id, build_id) + "/manifest.json";
  const auto text = try_read_file(path);
  if (!text && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  try {
    if (!text) fail(ErrorKind::WorkFailed, "{}", std::generic_category().message(errno));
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
  if (build.device != device) return fmt::format("is for {}, not {}", build.device, device);
  if (build.architecture != host_cpu().architecture) {
    return fmt::format("is for {}, and this machine is {}", build.architecture, host_cpu().architecture);
  }
  std::string reason;
  for (const std::string& feature : missing_cpu_features(build.features)) {
    reason += (reason.empty() ? "needs CPU features that this machine lacks: " : ", ") + feature;
  }
  return reason;
}

std::string library_name(const Manifest& manifest, const RankedKernel& kernel) {
  return kernel.checksum + (manifest.build.pieces.empty() ? ".so" : ".plan");
}

// A process that has one of them loaded keeps its mapping, and one that is about to load it reads the
// manifest again.
void remove_unlisted_files(const std::string& folder, const Manifest& manifest) {
  std::set<std::string> listed;
  for (const Bucket& bucket : manifest.buckets) {
    for (const RankedKernel& kernel : bucket.ranking) listed.insert(library_name(manifest, kernel));
  }
  for (const std::string& name : list_folder(folder)) {
    const bool is_library = name.ends_with(".so") || name.ends_with(".plan");
    if ((is_library && !listed.contains(name)) || name.starts_with(".tmp-")) {
      unlink((folder + "/" + name).c_str());
    }
  }
}

}  // namespace

Store::Store(const std::string& root) : root_(root.empty() ? default_store_root() : root) {
  if (!root_.starts_with('/')) {
    const std::unique_ptr<char, void (*)(void*)> here(getcwd(nullptr, 0), std::free);
    if (!here) fail(ErrorKind::Unavailable, "cannot find the store {}: the working folder is gone", root_);
    root_ = fmt::format("{}/{}", here.get(), root_);
  }
  while (root_.size() > 1 && root_.ends_with('/')) root_.pop_back();
}

bool Store::is_bundle() const { return access((root_ + "/bundle.json").c_str(), F_OK) == 0; }

void Store::create() const {
  if (is_bundle()) fail(ErrorKind::Unavailable, "{} is a bundle, which is read-only", root_);
  make_folders(root_ + "/kernels");
  for (const std::string& folder : {root_, root_ + "/kernels"}) {
    if (access(folder.c_str(), W_OK | X_OK) != 0) {
      fail(ErrorKind::Unavailable, "cannot write to the store {}: {}", root_,
           std::generic_category().message(errno));
    }
  }
}

std::vector<std::string> Store::op_ids() const {
  std::vector<std::string> ids = list_folder(root_ + "/kernels");
  std::erase_if(ids, [](const std::string& name) { return !is_hash(name); });
  return ids;
}

std::optional<NamedOp> Store::find_name(std::string_view id_or_name) const {
  const std::string label(id_or_name);
  if (is_hash(label) && access(op_folder(root_, label).c_str(), F_OK) == 0) return NamedOp{label};
  const std::string folder = label_folder(root_, label) + "/";
  if (auto exact = read_name_file(folder + hash_text(label))) return exact;
  std::optional<NamedOp> found;
  std::string listed;
  bool ambiguous = false;
  for (const std::string& file : list_folder(folder)) {
    auto op = is_hash(file) ? read_name_file(folder + file) : std::nullopt;
    if (!op) continue;
    listed += fmt::format("\n  {}  {}", op->id, op->name);
    ambiguous |= found && (found->id != op->id || found->signature != op->signature);
    found = std::move(op);
  }
  if (ambiguous) {
    bad_input("several ops are called '{}': give the id, or the name as its graph spells it{}", label,
              listed);
  }
  return found;
}

std::optional<std::string> Store::resolve(std::string_view id_or_name) const {
  const auto op = find_name(id_or_name);
  return op ? std::optional(op->id) : std::nullopt;
}

std::vector<Manifest> Store::builds(const std::string& op_id, std::vector<std::string>* notes) const {
  std::vector<Manifest> manifests;
  for (const std::string& name : list_folder(op_folder(root_, op_id))) {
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
  return build_folder(root_, manifest.op.id, manifest.build.id) + "/" + library_name(manifest, kernel);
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
  make_folders(folder);
  const FileLock lock(folder + "/.lock");

  Manifest manifest = build(commit.op.id, commit.build.id).value_or(Manifest{});
  const auto same_sizes = [&](const Bucket& other) { return other.tuned_at == bucket.tuned_at; };
  const auto old = std::find_if(manifest.buckets.begin(), manifest.buckets.end(), same_sizes);
  if (old != manifest.buckets.end() && bucket.provisional && !old->provisional && is_intact(manifest, *old)) {
    add_name(commit.op, commit.alias);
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
  }
  std::erase_if(manifest.buckets, same_sizes);
  const auto later = std::find_if(manifest.buckets.begin(), manifest.buckets.end(),
                                  [&](const Bucket& other) { return other.tuned_at > bucket.tuned_at; });
  manifest.buckets.insert(later, std::move(bucket));
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  manifest.updated = std::chrono::duration_cast<std::chrono::microseconds>(now).count();

  const std::string text = write_manifest(manifest);
  read_manifest(text);  // never replace a good manifest with one that readers would refuse
  publish_file(folder + "/manifest.json", text);
  add_name(manifest.op, commit.alias);
  remove_unlisted_files(folder, manifest);
  return manifest;
}

void Store::add_name(const StoredOp& op, std::string_view alias) const {
  const std::string contents = name_file_text(op);
  for (const std::string_view label : {std::string_view(op.name), alias}) {
    if (label.empty()) continue;
    make_folders(label_folder(root_, label));
    publish_unless_present(label_folder(root_, label) + "/" + hash_text(op.name), contents);
  }
}

}  // namespace autotune
