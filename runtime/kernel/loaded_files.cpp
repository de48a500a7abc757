#include "runtime/kernel/loaded_files.h"

#include <set>

#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"

namespace autotune {
namespace {

void add_loaded_files(const LoadedBuild& opened, const LoadedBuild& serving, LoadedFiles& files) {
  const Store root("/");
  const auto relative = [](const std::string& path) { return path.substr(path.find_first_not_of('/')); };

  Manifest manifest = serving.manifest;
  manifest.op.source.clear();
  for (std::size_t i = 0; i < manifest.buckets.size(); ++i) {
    const Route& route = serving.routes[i];
    const RankedKernel& ranked = manifest.buckets[i].ranking[route.rank];
    files.contents[relative(root.library_path(manifest, ranked))] =
        manifest.build.is_plan() ? opened.plan_text : route.code;
    files.withdrawals.push_back(relative(layout::withdrawal_path(root.root(), manifest.op.id, ranked)));
    manifest.buckets[i].details = "{}";  // they hold the compiler's options
  }
  for (std::size_t i = 0; const auto& value : opened.values)
    files.contents[relative(root.value_path(manifest.op.id, manifest.op.values[i++]))] = value->bytes();
  const std::string folder = layout::build_folder(root.root(), manifest.op.id, manifest.build.id);
  files.contents[relative(folder) + "/manifest.json"] = write_manifest(manifest);
}

}  // namespace

LoadedFiles loaded_files(const Kernel& kernel) {
  LoadedFiles files;
  std::set<std::string> op_ids;
  kernel.executable().for_each_build([&](const LoadedBuild& opened, const LoadedBuild& serving) {
    if (op_ids.insert(opened.manifest.op.id).second) add_loaded_files(opened, serving, files);
  });
  return files;
}

}  // namespace autotune
