#include "runtime/kernel/loaded_files.h"

#include <set>

#include "runtime/model/model.h"
#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"

namespace autotune {
namespace {

void add_loaded_files(const Kernel& kernel, std::set<std::string>& op_ids, LoadedFiles& files) {
  const Program& opened = kernel.program();
  if (!op_ids.insert(opened.manifest.op.id).second) return;
  const std::shared_ptr<const Program> serving = kernel.serving().program;
  const Store root("/");
  const auto relative = [](const std::string& path) { return path.substr(path.find_first_not_of('/')); };

  Manifest manifest = serving->manifest;
  manifest.op.source.clear();
  for (std::size_t i = 0; i < manifest.buckets.size(); ++i) {
    const Route& route = serving->routes[i];
    const RankedKernel& ranked = manifest.buckets[i].ranking[route.rank];
    files.contents[relative(root.library_path(manifest, ranked))] = opened.model ? opened.plan : route.code;
    files.withdrawals.push_back(relative(layout::withdrawal_path(root.root(), manifest.op.id, ranked)));
    manifest.buckets[i].details = "{}";  // they hold the compiler's options
  }
  const std::vector<TensorSpec>& inputs = manifest.op.signature.inputs;
  for (std::size_t i = 0; i < opened.values.size(); ++i) {
    const TensorSpec& spec = inputs[inputs.size() - opened.values.size() + i];
    files.contents[relative(root.value_path(manifest.op.id, manifest.op.values[i]))].assign(
        static_cast<const char*>(opened.values[i].data()),
        element_count(spec.shape).evaluate({}) * byte_size(spec.dtype));
  }
  const std::string folder = layout::build_folder(root.root(), manifest.op.id, manifest.build.id);
  files.contents[relative(folder) + "/manifest.json"] = write_manifest(manifest);
  if (!opened.model) return;
  for (const Kernel* step : opened.model->kernels()) add_loaded_files(*step, op_ids, files);
}

}  // namespace

LoadedFiles loaded_files(const Kernel& kernel) {
  LoadedFiles files;
  std::set<std::string> op_ids;
  add_loaded_files(kernel, op_ids, files);
  return files;
}

}  // namespace autotune
