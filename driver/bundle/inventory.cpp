#include "driver/bundle/inventory.h"

#include <sys/stat.h>

#include <algorithm>

#include "driver/results/result.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "runtime/store/demand.h"
#include "runtime/store/layout.h"
#include "runtime/store/usage.h"

namespace autotune::driver {
namespace {

// All zeros if it is absent.
struct stat status_of(const std::string& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 ? status : decltype(status){};
}

bool is_folder(const std::string& path) { return S_ISDIR(status_of(path).st_mode); }

std::vector<std::string> names_in(const std::string& folder) {
  return is_folder(folder) ? list_folder(folder) : std::vector<std::string>();
}

double seconds_of(const timespec& time) { return static_cast<double>(time.tv_sec) + time.tv_nsec * 1e-9; }

double last_written(const std::string& path) { return seconds_of(status_of(path).st_mtim); }

// With no record, there are only the files' dates to go by.
double last_used_in(const std::string& folder) {
  if (const std::optional<double> recorded = usage::recorded_time(folder)) return *recorded;
  double latest = 0;
  for (const std::string& name : names_in(folder)) {
    if (name.starts_with('.')) continue;
    const struct stat status = status_of(folder + "/" + name);
    // gc itself reads every manifest.
    latest = std::max(
        {latest, seconds_of(status.st_mtim), name == "manifest.json" ? 0 : seconds_of(status.st_atim)});
  }
  return latest;
}

StoreItem build_item(const Store& store, const Manifest& manifest, const std::string& folder) {
  StoreItem item{.kind = "build",
                 .name = manifest.op.name,
                 .op_id = manifest.op.id,
                 .target = manifest.build.target,
                 .path = folder,
                 .pieces = manifest.build.pieces,
                 .values = manifest.op.values,
                 .last_used = last_used_in(folder),
                 .is_loaded = usage::is_held(folder)};
  if (item.is_loaded) item.last_used = static_cast<double>(microseconds_since_1970()) * 1e-6;
  for (const Bucket& bucket : manifest.buckets) {
    std::string key = read_result(store, manifest, bucket).key;
    if (!key.empty()) item.keys.push_back(std::move(key));
  }
  return item;
}

void add_op(const Store& store, const std::string& op_id, Inventory& inventory) {
  const std::string folder = layout::op_folder(store.root(), op_id);
  const std::vector<std::string> names = names_in(folder);
  std::set<std::string> listed_values;
  const std::size_t items_before = inventory.items.size();
  for (const std::string& name : names) {
    const std::string path = folder + "/" + name;
    if (!is_hash(name) || !is_folder(path)) continue;
    try {
      const std::optional<Manifest> manifest = store.build(op_id, name);
      if (!manifest) {
        inventory.litter.push_back(path);
        continue;
      }
      inventory.items.push_back(build_item(store, *manifest, path));
      std::ranges::move(layout::unlisted_files(path, *manifest), std::back_inserter(inventory.litter));
      for (const std::string& checksum : manifest->op.values) listed_values.insert(checksum + ".bin");
    } catch (const Error&) {
      inventory.opaque_ops.insert(op_id);
    }
  }
  if (inventory.opaque_ops.contains(op_id)) return;

  for (const std::string& name : names) {
    if (name.starts_with(".tmp-") || (name.ends_with(".bin") && !listed_values.contains(name)))
      inventory.litter.push_back(folder + "/" + name);
  }
  const std::string remarks = layout::remarks_folder(store.root(), op_id);
  for (const std::string& name : names_in(remarks)) {
    if (name.starts_with(".tmp-")) inventory.litter.push_back(remarks + "/" + name);
  }
  if (inventory.items.size() > items_before) return;
  if (const double last_used = last_used_in(remarks); last_used > 0) {
    inventory.items.push_back(
        {.kind = "remarks", .name = op_id, .op_id = op_id, .path = remarks, .last_used = last_used});
  } else if (is_folder(folder)) {
    inventory.litter.push_back(folder);
  }
}

}  // namespace

Inventory take_inventory(const Store& store) {
  Inventory inventory;
  for (const std::string& op_id : store.op_ids()) add_op(store, op_id, inventory);
  // The list and the ops that it names are of no use apart.
  const std::string pending = spool_folder(store);
  if (const double changed = last_written(pending + "/list.json"); changed > 0)
    inventory.items.push_back(
        {.kind = "pending", .name = "pending ops", .path = pending, .last_used = changed});
  for (const std::string& name : list_folder(store.root())) {
    if (!name.starts_with("search.db.damaged")) continue;
    const std::string path = store.root() + "/" + name;
    // Moving it aside changed its status and not its contents, and its age counts from then.
    inventory.items.push_back({.kind = "damaged log",
                               .name = name,
                               .path = path,
                               .last_used = seconds_of(status_of(path).st_ctim)});
  }
  return inventory;
}

std::vector<std::string> dead_names(const Store& store, const std::set<std::string>& op_ids) {
  std::vector<std::string> paths;
  for (const std::string& label : names_in(store.root() + "/names")) {
    const std::string folder = store.root() + "/names/" + label;
    if (!is_hash(label) || !is_folder(folder)) continue;
    const std::vector<std::string> names = list_folder(folder);
    const std::size_t dead_before = paths.size();
    for (const std::string& name : names) {
      const std::string path = folder + "/" + name;
      const std::optional<std::string> text = try_read_file(path);
      if (!text) continue;
      const std::optional<NamedOp> op = layout::parse_name_file(*text);
      if (!is_hash(name) || !op || !op_ids.contains(op->id)) paths.push_back(path);
    }
    if (paths.size() - dead_before == names.size()) paths.push_back(folder);
  }
  return paths;
}

std::int64_t bytes_under(const std::string& path) {
  const struct stat status = status_of(path);
  if (!S_ISDIR(status.st_mode)) return status.st_size;
  std::int64_t bytes = 0;
  for (const std::string& name : list_folder(path)) bytes += bytes_under(path + "/" + name);
  return bytes;
}

}  // namespace autotune::driver
