#include "driver/bundle/copy_build.h"

#include <unistd.h>

#include <set>

#include "runtime/store/layout.h"

namespace autotune::driver {
namespace {

void add_after_pieces(const BuildsByOp& ops, const std::string& op_id, std::set<std::string>& seen,
                      std::vector<std::string>& order) {
  const auto op = ops.find(op_id);
  if (op == ops.end() || !seen.insert(op_id).second) return;
  for (const Manifest& manifest : op->second) {
    for (const std::string& piece : manifest.build.pieces) add_after_pieces(ops, piece, seen, order);
  }
  order.push_back(op_id);
}

}  // namespace

std::vector<std::string> pieces_first(const BuildsByOp& ops) {
  std::set<std::string> seen;
  std::vector<std::string> order;
  for (const auto& [op_id, builds] : ops) add_after_pieces(ops, op_id, seen, order);
  return order;
}

void publish_build(const Store& store, const BuildFiles& files, Access access) {
  const Manifest& manifest = files.manifest;
  const auto publish = [&](const std::string& path, const std::string& checksum) {
    if (const auto found = files.contents.find(checksum); found != files.contents.end())
      layout::publish_unless_present(path, found->second, access);
  };
  for (const std::string& checksum : manifest.op.values)
    publish(store.value_path(manifest.op.id, checksum), checksum);
  for (const Bucket& bucket : manifest.buckets) {
    for (const RankedKernel& kernel : bucket.ranking) {
      publish(store.library_path(manifest, kernel), kernel.checksum);
      unlink(layout::withdrawal_path(store.root(), manifest.op.id, kernel).c_str());
    }
  }
  layout::publish_manifest(store.root(), manifest, access);
}

}  // namespace autotune::driver
