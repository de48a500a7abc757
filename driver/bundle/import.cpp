#include "driver/bundle/import.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "driver/bundle/copy_build.h"
#include "driver/results/bundle_index.h"
#include "driver/results/result.h"
#include "driver/results/sources.h"
#include "runtime/base/error.h"
#include "runtime/store/layout.h"
#include "runtime/store/names.h"
#include "runtime/system/files.h"
#include "tuner/log/log.h"
#include "tuner/recorded/merge_recording.h"

namespace autotune::driver {
namespace {

// Larger is better. It depends on the result alone, so stores agree in whatever order they are merged.
auto merit(const Store& store, const Manifest& manifest, const Bucket& bucket) {
  const TuneResult result = read_result(store, manifest, bucket);
  const RankedKernel& best = bucket.ranking.front();
  return std::tuple(!bucket.provisional, result.trials, bucket.ranking.size(), result.effort.budget_seconds,
                    result.effort.trials, result.effort.topn == 0 ? INT_MAX : result.effort.topn,
                    best.time_ns > 0 ? -best.time_ns : -INFINITY, best.checksum);
}

class Importer {
 public:
  explicit Importer(const Settings& settings) : settings_(settings), store_(settings.store) {}

  ImportResult from_folder(const std::string& folder) {
    SourceStore source(folder);
    if (!path_exists(folder + "/kernels") && !path_exists(folder + "/search.db") &&
        !path_exists(folder + "/bundle.json"))
      bad_input("{} is neither a store nor a bundle", folder);
    require_known_bundle_format(folder);
    store_.create();
    if (const std::optional<std::string> database = source.database_path()) {
      try {
        from_database(*database);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::BadInput) throw;
        result_.skipped.emplace_back(error.what());
      }
    }
    BuildsByOp ops;
    for (const std::string& op_id : source.op_ids()) ops[op_id] = source.builds(op_id);
    const FileLock no_gc = layout::lock_writers(store_.root());
    for (const std::string& op_id : pieces_first(ops)) {
      throw_if_cancelled(settings_.cancelled);
      for (const Manifest& manifest : ops[op_id]) {
        auto files = source.load(manifest);
        if (files && has_pieces_of(manifest) && drop_withdrawn(files->manifest))
          merge_build(std::move(*files));
        restore_source(store_, op_id, manifest.op.source);
      }
      merge_remarks(op_id, source.remark_files(op_id));
    }
    for (const NameFile& name : source.names()) merge_name(name, ops[name.op.id]);
    result_.skipped.insert(result_.skipped.end(), source.problems().begin(), source.problems().end());
    return result_;
  }

  ImportResult from_database(const std::string& path) {
    std::optional<tuner::Log> theirs;
    try {
      theirs.emplace(path, tuner::Log::Access::Inspect);
    } catch (const Error& error) {
      bad_input("{}", error.what());
    }
    write_log([&](tuner::Log& log) { result_.trials += log.merge(*theirs); });
    return result_;
  }

  ImportResult from_log(const std::string& path) {
    std::vector<tuner::Recording> recordings = tuner::read_recordings(path);
    write_log([&](tuner::Log& log) {
      for (tuner::Recording& recording : recordings) {
        if (recording.subject.name.empty()) recording.subject.name = std::filesystem::path(path).stem();
      }
      result_.trials += tuner::merge_recordings(log, std::move(recordings));
    });
    return result_;
  }

 private:
  template <typename Write>
  void write_log(const Write& write) {
    store_.create();
    tuner::Log log(store_.database_path());
    write(log);
    if (log.set_aside()) settings_.note("the log was damaged, and is now " + *log.set_aside());
  }

  bool has_pieces_of(const Manifest& model) {
    const auto lacking = std::ranges::find_if(
        model.build.pieces, [&](const std::string& piece) { return store_.builds(piece).empty(); });
    if (lacking == model.build.pieces.end()) return true;
    result_.skipped.push_back(fmt::format("the model {} lacks its piece {}", model.op.id, *lacking));
    return false;
  }

  // A copy from before a kernel proved wrong must not bring it back. False if nothing else is left.
  bool drop_withdrawn(Manifest& theirs) const {
    layout::remove_ranks(
        theirs, [&](const RankedKernel& kernel) { return store_.is_withdrawn(theirs.op.id, kernel); });
    return !theirs.buckets.empty();
  }

  void lend_source(StoredOp& theirs) const {
    if (!lacks_source(theirs)) return;
    for (const Manifest& ours : store_.builds(theirs.id)) {
      if (!lacks_source(ours.op)) theirs.source = ours.op.source;
    }
  }

  void merge_build(BuildFiles theirs) {
    Manifest& merged = theirs.manifest;
    lend_source(merged.op);
    const std::string folder = layout::build_folder(store_.root(), merged.op.id, merged.build.id);
    make_folders(folder);
    const FileLock lock(folder + "/.lock");
    const std::optional<Manifest> ours = store_.build(merged.op.id, merged.build.id);
    std::vector<Bucket> buckets = ours ? ours->buckets : std::vector<Bucket>();
    int taken = 0;
    for (const Bucket& bucket : merged.buckets) {
      const auto old = std::ranges::find(buckets, bucket.tuned_at, &Bucket::tuned_at);
      if (old == buckets.end()) {
        buckets.push_back(bucket);
      } else if (!store_.is_intact(*ours, *old) ||
                 merit(store_, merged, bucket) > merit(store_, *ours, *old)) {
        *old = bucket;
      } else {
        continue;
      }
      ++taken;
    }
    if (taken == 0) return;
    std::ranges::sort(buckets, {}, &Bucket::tuned_at);
    merged.buckets = std::move(buckets);
    // Readers tell by this that the manifest was replaced.
    if (ours) merged.updated = std::max(merged.updated, ours->updated + 1);
    publish_build(store_, theirs, Access::Private);
    result_.results += taken;
  }

  void merge_remarks(const std::string& op_id, const std::map<std::string, std::string>& files) {
    for (const auto& [name, contents] : files) {
      const std::string path = layout::remarks_folder(store_.root(), op_id) + "/" + name;
      if (layout::unseal(try_read_file(path).value_or(""))) continue;
      layout::publish_unless_present(path, contents);
      ++result_.remarks;
    }
  }

  static std::int64_t last_commit(const std::vector<Manifest>& builds) {
    return builds.empty() ? 0 : std::ranges::max_element(builds, {}, &Manifest::updated)->updated;
  }

  // The first release did not date its names, so theirs is that of their op's last commit.
  void merge_name(NameFile theirs, const std::vector<Manifest>& their_builds) {
    if (store_.builds(theirs.op.id).empty()) return;
    std::int64_t& time = theirs.op.naming.time;
    if (time == 0) time = last_commit(their_builds);
    for (const NamedOp& ours : names::claims_to(store_.root(), theirs.label)) {
      const bool is_rival = ours.naming.time == 0 && ours.name == theirs.op.name;
      if (is_rival && last_commit(store_.builds(ours.id)) >= time) return;
    }
    names::claim(store_.root(), theirs.label, std::move(theirs.op), names::kOverruleNone);
  }

  const Settings& settings_;
  Store store_;
  ImportResult result_;
};

}  // namespace

ImportResult import_into_store(const std::string& source, const Settings& settings) {
  Importer importer(settings);
  if (source == "-") return importer.from_log(source);
  if (access(source.c_str(), R_OK) != 0) bad_input("{}: {}", source, std::strerror(errno));
  if (std::filesystem::is_directory(source)) return importer.from_folder(source);
  return tuner::is_database_path(source) ? importer.from_database(source) : importer.from_log(source);
}

}  // namespace autotune::driver
