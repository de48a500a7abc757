#include "driver/results/bundle_index.h"

#include <sys/stat.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/base/error.h"
#include "runtime/store/layout.h"

namespace autotune::driver {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kBundleFormat = 1;

}  // namespace

Json index_entry(const Manifest& manifest) {
  const std::string op_folder = "kernels/" + manifest.op.id + "/";
  const std::string build_folder = op_folder + manifest.build.id + "/";
  std::set<std::string> files = {build_folder + "manifest.json"};
  for (const std::string& checksum : manifest.op.values) files.insert(op_folder + checksum + ".bin");
  std::size_t ranks = 0;
  for (const Bucket& bucket : manifest.buckets) {
    ranks = std::max(ranks, bucket.ranking.size());
    for (const RankedKernel& kernel : bucket.ranking)
      files.insert(build_folder + layout::library_name(manifest, kernel));
  }
  Json entry = {{"name", manifest.op.name},
                {"op_id", manifest.op.id},
                {"target", manifest.build.target},
                {"threads", manifest.build.threads},
                {"buckets", manifest.buckets.size()},
                {"ranks", ranks},
                {"provisional", std::ranges::any_of(manifest.buckets, &Bucket::provisional)},
                {"features", manifest.build.features},
                {"files", files}};
  if (manifest.build.is_plan()) entry["pieces"] = manifest.build.pieces;
  return entry;
}

void publish_bundle_index(const Store& bundle) {
  Json index = {{"format", kBundleFormat}, {"builds", Json::array()}};
  for (const std::string& op_id : bundle.op_ids()) {
    for (const Manifest& manifest : bundle.builds(op_id)) index["builds"].push_back(index_entry(manifest));
  }
  layout::publish_unless_present(bundle.root() + "/bundle.json", index.dump(1) + "\n", Access::Umask);
}

void require_known_bundle_format(const std::string& folder) {
  const std::string path = folder + "/bundle.json";
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const auto only_format = [](int depth, Json::parse_event_t event, Json& parsed) {
    return depth != 1 || event != Json::parse_event_t::key || parsed == "format";
  };
  const Json index = Json::parse(try_read_file(path).value_or(""), only_format, false);
  if (index.contains("format") && index["format"].is_number() && index["format"] > kBundleFormat) {
    fail(ErrorKind::Unavailable,
         "the bundle {} has format {}, and this release reads up to {}: upgrade autotune", folder,
         index["format"].dump(), kBundleFormat);
  }
}

}  // namespace autotune::driver
