#include "driver/bundle/parcel.h"

#include "driver/bundle/copy_build.h"
#include "driver/op/packed_op.h"
#include "driver/output_file.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "tuner/log.h"

namespace autotune::driver {
namespace {

void gather_builds(SourceStore& source, const std::string& op_id, BuildsByOp& ops) {
  if (ops.contains(op_id)) return;
  for (const Manifest& manifest : ops[op_id] = source.builds(op_id)) {
    for (const std::string& piece : manifest.build.pieces) gather_builds(source, piece, ops);
  }
}

void copy_what_is_known(const std::string& op_id, const Settings& settings, const Store& destination) {
  SourceStore source(Store(settings.store).root());
  BuildsByOp ops;
  gather_builds(source, op_id, ops);
  destination.create();
  for (const std::string& id : pieces_first(ops)) {
    for (const Manifest& manifest : ops[id]) {
      if (const auto files = source.load(manifest)) publish_build(destination, *files, Access::Private);
    }
  }
  const std::optional<std::string> database = source.database_path();
  if (!database) return;
  try {
    const tuner::Log theirs(*database, tuner::Log::Access::Read);
    tuner::Log log(destination.database_path());
    for (const auto& [id, builds] : ops) log.merge(theirs, id);
  } catch (const Error& error) {
    settings.note(fmt::format("the trials so far are left behind: {}", error.what()));
  }
}

}  // namespace

Parcel write_parcel(const Op& op, const Settings& settings, const std::string& parent) {
  const Op::Info& info = op.info();
  Parcel parcel{fmt::format("{}/{}", parent, info.id),
                fmt::format("{}-{:.8}.op", info.identifier, hash_text(op.stored_source()))};
  write_output_file(parcel.folder + "/" + parcel.file, pack_op(op));
  copy_what_is_known(info.id, settings, Store(parcel.folder + "/store"));
  return parcel;
}

}  // namespace autotune::driver
