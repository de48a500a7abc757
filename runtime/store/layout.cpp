#include "runtime/store/layout.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/manifest_json.h"
#include "runtime/store/store_watch.h"
#include "runtime/store/usage.h"

namespace autotune::layout {
namespace {

// The naming is the last key of the signature's object, where a release that does not know it passes over it.
constexpr std::string_view kNamingKey = R"(,"naming":)";

std::string take_line(std::string_view& text) {
  std::string line(text.substr(0, text.find('\n')));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace

std::string op_folder(const std::string& root, const std::string& op_id) {
  if (!is_hash(op_id)) bad_input("'{}' is not an op id", op_id);
  return root + "/kernels/" + op_id;
}

std::string build_folder(const std::string& root, const std::string& op_id, const std::string& build_id) {
  if (!is_hash(build_id)) bad_input("'{}' is not a build id", build_id);
  return op_folder(root, op_id) + "/" + build_id;
}

std::string remarks_folder(const std::string& root, const std::string& op_id) {
  return op_folder(root, op_id) + "/remarks";
}

std::string withdrawal_path(const std::string& root, const std::string& op_id, const RankedKernel& kernel) {
  return op_folder(root, op_id) + "/withdrawn/" +
         Hasher().add(kernel.checksum).add(canonical_config(kernel.config)).hex();
}

std::string library_name(const Manifest& manifest, const RankedKernel& kernel) {
  return kernel.checksum + (!manifest.build.is_plan() ? ".so" : ".plan");
}

std::vector<std::string> unlisted_files(const std::string& folder, const Manifest& manifest) {
  std::set<std::string> listed;
  for (const Bucket& bucket : manifest.buckets) {
    for (const RankedKernel& kernel : bucket.ranking) listed.insert(library_name(manifest, kernel));
  }
  std::vector<std::string> paths;
  for (const std::string& name : list_folder(folder)) {
    const bool is_library = name.ends_with(".so") || name.ends_with(".plan");
    if ((is_library && !listed.contains(name)) || name.starts_with(".tmp-"))
      paths.push_back(folder + "/" + name);
  }
  return paths;
}

std::string seal(std::string_view text) { return fmt::format("{}\n{}", hash_text(text), text); }

std::optional<std::string> unseal(std::string_view file) {
  const std::string checksum = take_line(file);
  return checksum == hash_text(file) ? std::optional(std::string(file)) : std::nullopt;
}

std::string name_file_text(const NamedOp& op) {
  const std::string_view open_signature = std::string_view(op.signature).substr(0, op.signature.size() - 1);
  return seal(
      fmt::format("{}\n{}{}{}}}\n{}\n", op.id, open_signature, kNamingKey, write_naming(op.naming), op.name));
}

std::optional<NamedOp> parse_name_file(std::string_view file) {
  const std::optional<std::string> text = unseal(file);
  if (!text) return std::nullopt;
  std::string_view rest = *text;
  NamedOp op{.naming = {.time = 0}};
  op.id = take_line(rest);
  op.signature = take_line(rest);
  op.name = rest.substr(0, rest.size() - 1);
  if (const std::size_t key = op.signature.rfind(kNamingKey); key != std::string::npos) {
    const std::size_t start = key + kNamingKey.size();
    try {
      op.naming = read_naming(std::string_view(op.signature).substr(start, op.signature.size() - 1 - start));
    } catch (const Error&) {
      return std::nullopt;
    }
    op.signature.replace(key, std::string::npos, "}");
  }
  return is_hash(op.id) ? std::optional(std::move(op)) : std::nullopt;
}

bool publish_unless_present(const std::string& path, std::string_view bytes, Access access) {
  if (try_read_file(path) == bytes) return false;
  make_folders(path.substr(0, path.rfind('/')), access);
  publish_file(path, bytes, access);
  return true;
}

void publish_manifest(const std::string& root, const Manifest& manifest, Access access) {
  const std::string folder = build_folder(root, manifest.op.id, manifest.build.id);
  const std::string text = write_manifest(manifest);
  read_manifest(text);  // never replace a good manifest with one that readers would refuse
  publish_file(folder + "/manifest.json", text, access);
  if (access == Access::Private) usage::start_record(folder);
  mark_store_changed(root);
  // A process that has one of them loaded has its own copy, and one that is about to load it reads the
  // manifest again.
  for (const std::string& path : unlisted_files(folder, manifest)) unlink(path.c_str());
}

// Root could write to any store, so this goes by the owner and the mode.
bool readers_may_write(const Store& store) {
  struct stat status{};
  return stat(store.root().c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & S_IWUSR) != 0 && !store.is_bundle();
}

FileLock lock_writers(const std::string& root, FileLock::Kind kind) {
  make_folders(root + "/locks");
  return FileLock(root + "/locks/writers", kind);
}

}  // namespace autotune::layout
