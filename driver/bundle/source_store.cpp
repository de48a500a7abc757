#include "driver/bundle/source_store.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>

#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/layout.h"
#include "runtime/system/files.h"

namespace autotune::driver {
namespace {

std::optional<std::string> real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(realpath(path.c_str(), nullptr), std::free);
  return real ? std::optional<std::string>(real.get()) : std::nullopt;
}

// A ranking that was cut must not answer a `tune` that asks for a longer one.
std::string with_topn(const std::string& details, std::size_t topn) {
  nlohmann::json json = nlohmann::json::parse(details);
  if (json.contains("effort") && json["effort"].is_object()) json["effort"]["topn"] = topn;
  return json.dump();
}

}  // namespace

SourceStore::SourceStore(const std::string& root) : store_(real_path(root).value_or(root)) {
  store_.require_readable();
}

std::optional<std::string> SourceStore::resolve(const std::string& path) {
  std::optional<std::string> real = real_path(path);
  if (!real) {
    if (errno != ENOENT && errno != ENOTDIR) problems_.push_back(path + ": " + std::strerror(errno));
  } else if (!real->starts_with(store_.root() + "/")) {
    problems_.push_back(fmt::format("{} is a link that leads out of {}", path, store_.root()));
    real.reset();
  }
  return real;
}

std::vector<std::string> SourceStore::hashes_in(const std::string& folder) {
  const std::optional<std::string> real = resolve(folder);
  std::vector<std::string> names = real ? list_folder(*real) : std::vector<std::string>();
  std::erase_if(names,
                [&](const std::string& name) { return !is_hash(name) || !resolve(*real + "/" + name); });
  return names;
}

std::optional<std::string> SourceStore::read(const std::string& path) {
  const std::optional<std::string> real = resolve(path);
  if (!real) return std::nullopt;
  std::optional<std::string> bytes = try_read_file(*real);
  if (!bytes && errno != ENOENT) problems_.push_back(path + ": " + std::strerror(errno));
  return bytes;
}

std::vector<std::string> SourceStore::op_ids() { return hashes_in(store_.root() + "/kernels"); }

std::optional<Manifest> SourceStore::read_build(const std::string& op_id, const std::string& build_id) {
  const std::string path = layout::build_folder(store_.root(), op_id, build_id) + "/manifest.json";
  const std::optional<std::string> text = read(path);
  if (!text) return std::nullopt;
  try {
    Manifest manifest = read_manifest(*text);
    if (manifest.op.id == op_id && manifest.build.id == build_id) return manifest;
    problems_.push_back(path + ": the manifest belongs in another folder");
  } catch (const Error& error) {
    problems_.push_back(path + ": " + error.what());
  }
  return std::nullopt;
}

std::vector<Manifest> SourceStore::builds(const std::string& op_id) {
  std::vector<Manifest> manifests;
  for (const std::string& build_id : hashes_in(layout::op_folder(store_.root(), op_id))) {
    if (auto manifest = read_build(op_id, build_id)) manifests.push_back(std::move(*manifest));
  }
  return manifests;
}

bool SourceStore::add_file(BuildFiles& files, const std::string& path, const std::string& checksum) {
  if (files.contents.contains(checksum)) return true;
  const std::size_t known = problems_.size();
  std::optional<std::string> bytes = read(path);
  if (bytes && hash_text(*bytes) == checksum) {
    files.contents[checksum] = std::move(*bytes);
    return true;
  }
  if (problems_.size() == known) problems_.push_back(path + (bytes ? " is damaged" : " is missing"));
  return false;
}

std::optional<BuildFiles> SourceStore::load_once(Manifest manifest, int ranks) {
  BuildFiles files;
  for (const std::string& checksum : manifest.op.values) {
    if (!add_file(files, store_.value_path(manifest.op.id, checksum), checksum)) return std::nullopt;
  }
  for (Bucket& bucket : manifest.buckets) {
    std::vector<RankedKernel> kept;
    for (const RankedKernel& kernel : bucket.ranking) {
      if (ranks > 0 && std::ssize(kept) == ranks) break;
      if (add_file(files, store_.library_path(manifest, kernel), kernel.checksum)) kept.push_back(kernel);
    }
    if (kept.size() < bucket.ranking.size()) bucket.details = with_topn(bucket.details, kept.size());
    bucket.ranking = std::move(kept);
  }
  std::erase_if(manifest.buckets, [](const Bucket& bucket) { return bucket.ranking.empty(); });
  if (manifest.buckets.empty()) return std::nullopt;
  files.manifest = std::move(manifest);
  return files;
}

// A commit or gc may remove libraries just after their manifest was read, which is no damage.
std::optional<BuildFiles> SourceStore::load(Manifest manifest, int ranks) {
  for (const std::size_t known = problems_.size();; problems_.resize(known)) {
    std::optional<BuildFiles> files = load_once(manifest, ranks);
    if (problems_.size() == known) return files;
    std::optional<Manifest> now = read_build(manifest.op.id, manifest.build.id);
    if (!now) {
      problems_.resize(known);
      return std::nullopt;
    }
    if (now->updated == manifest.updated) return files;
    manifest = std::move(*now);
  }
}

std::map<std::string, std::string> SourceStore::remark_files(const std::string& op_id) {
  std::map<std::string, std::string> files;
  const std::string folder = layout::remarks_folder(store_.root(), op_id);
  for (const std::string& name : hashes_in(folder)) {
    std::optional<std::string> text = read(folder + "/" + name);
    if (text && layout::unseal(*text)) {
      files[name] = std::move(*text);
    } else if (text) {
      problems_.push_back(fmt::format("{}/{} is damaged", folder, name));
    }
  }
  return files;
}

std::vector<NameFile> SourceStore::names() {
  std::vector<NameFile> files;
  for (const std::string& label : hashes_in(store_.root() + "/names")) {
    for (const std::string& name : hashes_in(store_.root() + "/names/" + label)) {
      const std::string path = fmt::format("names/{}/{}", label, name);
      const std::optional<std::string> text = read(store_.root() + "/" + path);
      if (!text) continue;
      if (auto op = layout::parse_name_file(*text)) {
        op->naming.id_from_store.clear();
        files.push_back({label, std::move(*op)});
      } else {
        problems_.push_back(fmt::format("{}/{} is damaged", store_.root(), path));
      }
    }
  }
  std::ranges::stable_sort(files, {}, [](const NameFile& file) { return file.op.naming.time; });
  return files;
}

std::optional<std::string> SourceStore::database_path() { return resolve(store_.database_path()); }

}  // namespace autotune::driver
