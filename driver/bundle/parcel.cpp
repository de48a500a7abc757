#include "driver/bundle/parcel.h"

#include "driver/bundle/copy_build.h"
#include "driver/core/output_file.h"
#include "driver/spec/spec_data.h"
#include "driver/spec/stored_spec.h"
#include "driver/workload/packed_op.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/base/hash.h"
#include "tuner/log/log.h"

namespace autotune::driver {
namespace {

void copy_what_is_known(const Workload& op, const Settings& settings, const Store& destination) {
  SourceStore source(Store(settings.store).root());
  BuildsByOp ops;
  ops[op.info().id] = source.builds(op.info().id);
  for (const auto& piece : op.pieces()) ops[piece->info().id] = source.builds(piece->info().id);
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

Parcel write_parcel(const Workload& op, const Settings& settings, const std::string& parent) {
  const Op::Info& info = op.info();
  Parcel parcel{fmt::format("{}/{}", parent, info.id),
                fmt::format("{}-{:.8}.op", info.identifier,
                            Hasher().add(op.stored_source()).add(op.naming().file_id).hex())};
  write_output_file(parcel.folder + "/" + parcel.file, pack_op(op));
  if (const std::string source = op.stored_source(); is_stored_spec(source)) {
    for (const auto& [checksum, path] : data_files(read_stored_spec(source))) {
      // Reading shows that the checksum is one, and so safe as a file's name.
      const std::string bytes = read_pinned_file(path, checksum);
      write_output_file(parcel.folder + "/data/" + checksum, bytes);
    }
  }
  copy_what_is_known(op, settings, Store(parcel.folder + "/store"));
  return parcel;
}

}  // namespace autotune::driver
