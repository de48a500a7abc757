#include "driver/results/sources.h"

#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "driver/spec/stored_spec.h"
#include "runtime/base/error.h"
#include "runtime/store/layout.h"

namespace autotune::driver {
namespace {

// Of a source that cannot be read, no part is known to be safe.
std::string stripped_source(const std::string& source) {
  try {
    return without_user_text(source);
  } catch (const Error&) {
    return "";
  }
}

}  // namespace

bool lacks_source(const StoredOp& op) {
  return op.source.empty() || (is_stored_spec(op.source) && stripped_source(op.source) == op.source);
}

bool strip_source(Manifest& manifest) {
  std::string& source = manifest.op.source;
  if (!is_stored_spec(source)) return false;
  const std::string whole = std::exchange(source, stripped_source(source));
  bool changed = source != whole;
  for (Bucket& bucket : manifest.buckets) {
    nlohmann::json details = nlohmann::json::parse(bucket.details);
    if (!details.is_object() || details.erase("compile_options") == 0) continue;
    bucket.details = details.dump();
    changed = true;
  }
  return changed;
}

void restore_source(const Store& store, const std::string& op_id, const std::string& source) {
  if (!is_stored_spec(source) || store.is_bundle()) return;
  for (const Manifest& seen : store.builds(op_id)) {
    if (!lacks_source(seen.op) || lacks_source({.source = source})) continue;
    const FileLock no_gc = layout::lock_writers(store.root());
    const FileLock lock(layout::build_folder(store.root(), op_id, seen.build.id) + "/.lock");
    std::optional<Manifest> manifest = store.build(op_id, seen.build.id);
    if (!manifest) continue;
    manifest->op.source = source;
    layout::publish_manifest(store.root(), *manifest);
  }
}

}  // namespace autotune::driver
