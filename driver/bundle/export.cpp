#include "driver/bundle/export.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <set>
#include <tuple>

#include "codegen/graph/names.h"
#include "driver/bundle/bundle_writer.h"
#include "driver/bundle/copy_build.h"
#include "driver/bundle/retarget.h"
#include "driver/bundle/screening.h"
#include "driver/results/bundle_index.h"
#include "driver/results/result.h"
#include "driver/results/sources.h"
#include "driver/toolchain/target.h"
#include "runtime/base/error.h"
#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"
#include "runtime/store/names.h"
#include "runtime/text/words.h"

namespace autotune::driver {
namespace {

std::vector<std::string> canonical_targets(const std::vector<std::string>& given) {
  std::vector<std::string> targets;
  for (const std::string& one : given) {
    std::string name = target_pattern(one);
    if (std::ranges::count(targets, name) == 0) targets.push_back(std::move(name));
  }
  return targets;
}

bool is_for(const Manifest& manifest, const std::string& target) {
  return matches_target(target, manifest.build.target);
}

// The builds to compile again for a target: the best for each thread count, or one if all are of another
// device.
std::vector<const Manifest*> patterns_for(const std::vector<Manifest>& builds, const std::string& target) {
  const auto merit = [](const Manifest* one) {
    return std::tuple(!std::ranges::all_of(one->buckets, &Bucket::provisional), one->updated);
  };
  const auto same_device = [&](const Manifest& one) { return target.starts_with(one.build.device); };
  const bool crosses = std::ranges::none_of(builds, same_device);
  std::map<int, const Manifest*> by_threads;
  for (const Manifest& one : builds) {
    if (!crosses && !same_device(one)) continue;
    const Manifest*& best = by_threads[crosses ? 0 : one.build.threads];
    if (best == nullptr || merit(&one) > merit(best)) best = &one;
  }
  std::vector<const Manifest*> patterns;
  patterns.reserve(by_threads.size());
  for (const auto& [threads, best] : by_threads) patterns.push_back(best);
  return patterns;
}

std::vector<Manifest> all_builds(const Store& store) {
  std::vector<Manifest> builds;
  for (const std::string& op_id : store.op_ids())
    std::ranges::move(store.builds(op_id), std::back_inserter(builds));
  return builds;
}

class Exporter {
 public:
  Exporter(const Settings& settings, const ExportOptions& options)
      : settings_(settings),
        options_(options),
        targets_(canonical_targets(options.targets)),
        store_(settings.store),
        source_(store_.root()) {}

  ExportResult run() {
    std::error_code absent;
    if (std::filesystem::equivalent(options_.to, store_.root(), absent))
      bad_input("{} is the store that is being exported", options_.to);
    pass_on_withdrawals(Store(options_.to));
    choose_ops();
    BundleWriter writer(options_.to);
    for (const std::string& op_id : pieces_first(ops_)) {
      throw_if_cancelled(settings_.cancelled);
      export_op(op_id, writer.store());
    }
    if (!options_.with_source) strip_older_builds(writer.store());
    export_names(writer.store());
    note_shared_names(writer.store());
    result_.skipped.insert(result_.skipped.end(), source_.problems().begin(), source_.problems().end());
    if (result_.builds.empty() && !result_.skipped.empty())
      fail(ErrorKind::WorkFailed, "nothing could be exported: {}", result_.skipped.front());
    writer.finish();
    return std::move(result_);
  }

 private:
  // Or a bundle would keep, among its other builds, one that has proved wrong since.
  void pass_on_withdrawals(const Store& bundle) const {
    if (!bundle.is_bundle()) return;
    require_known_bundle_format(bundle.root());
    bool any = false;
    for (const Manifest& manifest : all_builds(bundle)) {
      for (const Bucket& bucket : manifest.buckets) {
        for (const RankedKernel& kernel : bucket.ranking) {
          if (!store_.is_withdrawn(manifest.op.id, kernel)) continue;
          bundle.withdraw(manifest.op.id, manifest.build.id, kernel.checksum, kernel.config);
          any = true;
        }
      }
    }
    if (!any) return;
    const FolderLock only_writer(bundle.root());
    publish_bundle_index(bundle);
  }

  static void strip_older_builds(const Store& bundle) {
    for (Manifest& manifest : all_builds(bundle)) {
      if (strip_source(manifest)) layout::publish_manifest(bundle.root(), manifest, Access::Umask);
    }
  }

  void choose_ops() {
    for (const NamedOp& op : options_.ops) {
      if (!choose(op.id)) nothing_committed(" for " + quote_name(op.name.empty() ? op.id : op.name));
    }
    for (const std::string& op_id : options_.companions) choose(op_id);
    if (!options_.ops.empty() || !options_.companions.empty()) return;
    bool found = false;
    for (const std::string& op_id : source_.op_ids())
      found |= choose(op_id) || !source_.remark_files(op_id).empty();
    if (!found) nothing_committed("");
  }

  [[noreturn]] void nothing_committed(const std::string& what) const {
    fail(ErrorKind::WorkFailed, "nothing is committed{}{} in {}: {}", what,
         settings_.threads > 0 ? fmt::format(" with --threads {}", settings_.threads) : "", store_.root(),
         source_.problems().empty() ? "run `autotune tune` first" : source_.problems().back());
  }

  // False if the op has no build to take.
  bool choose(const std::string& op_id, bool is_piece = false) {
    std::vector<Manifest>& chosen = ops_[op_id];
    if (!chosen.empty()) return true;
    chosen = source_.builds(op_id);
    const auto other_threads = [&](const Manifest& one) {
      return settings_.threads > 0 && one.build.threads != settings_.threads && one.build.device == "cpu";
    };
    if (!is_piece || !std::ranges::all_of(chosen, other_threads)) std::erase_if(chosen, other_threads);
    for (const Manifest& manifest : chosen) {
      for (const std::string& piece : manifest.build.pieces) choose(piece, true);
    }
    return !chosen.empty();
  }

  void export_op(const std::string& op_id, const Store& bundle) {
    std::vector<Manifest> builds;
    for (const Manifest& manifest : ops_.at(op_id)) {
      if (auto sound = screen(manifest, settings_, result_.skipped)) builds.push_back(std::move(*sound));
    }
    for (const Manifest& manifest : builds) {
      const auto fits = [&](const std::string& target) { return is_for(manifest, target); };
      if (!targets_.empty() && std::ranges::none_of(targets_, fits)) continue;
      if (auto files = source_.load(manifest, options_.topn)) add_build(std::move(*files), bundle);
    }
    for (const std::string& target : targets_) {
      for (const Manifest* pattern : patterns_for(builds, target)) {
        const auto stands_in = [&](const Manifest& one) {
          return is_for(one, target) &&
                 (one.build.threads == pattern->build.threads || one.build.device != pattern->build.device);
        };
        if (std::ranges::none_of(builds, stands_in)) add_retargeted(*pattern, target, bundle);
      }
    }
    for (const auto& [name, contents] : source_.remark_files(op_id)) {
      layout::publish_unless_present(layout::remarks_folder(bundle.root(), op_id) + "/" + name, contents,
                                     Access::Umask);
    }
  }

  void add_retargeted(const Manifest& pattern, const std::string& target, const Store& bundle) {
    try {
      if (store_.is_bundle()) fail(ErrorKind::WorkFailed, "nothing is compiled from a bundle");
      Settings for_target = settings_;
      for_target.target = target;
      if (auto files = source_.load(pattern, options_.topn))
        add_build(retarget(std::move(*files), for_target), bundle);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::WorkFailed && error.kind() != ErrorKind::BadInput) throw;
      result_.skipped.push_back(
          fmt::format("{} for {}: {}", quote_name(pattern.op.name), target, error.what()));
    }
  }

  void add_build(BuildFiles files, const Store& bundle) {
    if (!options_.with_source) strip_source(files.manifest);
    const Manifest& manifest = files.manifest;
    const std::optional<ModelSummary> model = read_result(store_, manifest, manifest.buckets.front()).model;
    if (model && !model->left_out.empty()) {
      result_.skipped.push_back(fmt::format("the model {} cannot run: {}", quote_name(manifest.op.name),
                                            model->left_out.front().reason));
      return;
    }
    for (const std::string& piece : manifest.build.pieces) {
      if (exported_.contains(piece)) continue;
      result_.skipped.push_back(
          fmt::format("the model {} lacks its piece {}", quote_name(manifest.op.name), piece));
      return;
    }
    publish_build(bundle, files, Access::Umask);
    exported_.insert(manifest.op.id);
    result_.builds.push_back(manifest);
  }

  static std::vector<std::string> labels_of(const NamedOp& op) {
    return names::labels_of(op, codegen::snake_case_identifier(op.name));
  }

  // A project that has moved has other paths. But if the store still has the op that holds the label in the
  // bundle, and has taken the label from it, then the two are versions of one file.
  NamedOp as_successor(const NameFile& name, const Store& bundle, const std::vector<NameFile>& stored) const {
    NamedOp op = name.op;
    for (const NamedOp& holder : names::claims_to(bundle.root(), name.label)) {
      const auto is_its_claim = [&](const NameFile& one) {
        return one.op.id == holder.id && one.label == name.label;
      };
      if (!holder.naming.file_id.empty() && holder.id != op.id &&
          std::ranges::none_of(stored, is_its_claim) && !store_.builds(holder.id).empty())
        op.naming.file_id = holder.naming.file_id;
    }
    return op;
  }

  // What is exported is what is to serve, so its names replace the bundle's even if those are later.
  void export_names(const Store& bundle) {
    const auto claim = [&](const std::string& label, const NamedOp& op) {
      if (exported_.contains(op.id))
        names::claim(bundle.root(), label, op, names::kOverruleAll, Access::Umask);
    };
    std::set<std::string> claimed;
    const std::vector<NameFile> stored = source_.names();
    for (const NameFile& name : stored) {
      claimed.insert(name.label);
      claim(name.label, as_successor(name, bundle, stored));
    }
    // An op that was asked for by its file keeps its name, even where the store has since given that to
    // another.
    for (const NamedOp& op : options_.ops) {
      const auto is_it = [&](const NameFile& name) {
        return name.op.id == op.id && name.op.naming.time == op.naming.time;
      };
      if (op.signature.empty() || std::ranges::any_of(stored, is_it)) continue;
      for (const std::string& label : labels_of(op)) claim(label, op);
    }
    // A store may have lost a name, as to a crash just after a commit.
    for (const Manifest& manifest : result_.builds) {
      const NamedOp op{manifest.op.id,
                       manifest.op.name,
                       write_signature(manifest.op.signature),
                       {.force = Naming::Force::Weak}};
      for (const std::string& label : labels_of(op)) {
        if (!claimed.contains(label)) claim(label, op);
      }
    }
  }

  // Better now than when a server starts.
  void note_shared_names(const Store& bundle) const {
    std::set<std::string> pieces, labels;
    for (const Manifest& manifest : result_.builds)
      pieces.insert(manifest.build.pieces.begin(), manifest.build.pieces.end());
    for (const Manifest& manifest : result_.builds) {
      if (pieces.contains(manifest.op.id) || !labels.insert(manifest.op.name).second) continue;
      try {
        bundle.find_name(manifest.op.name);
      } catch (const Error& error) {
        settings_.note(fmt::format("in the bundle, {}", error.what()));
      }
    }
  }

  const Settings& settings_;
  const ExportOptions& options_;
  std::vector<std::string> targets_;
  Store store_;
  SourceStore source_;
  BuildsByOp ops_;
  std::set<std::string> exported_;
  ExportResult result_;
};

}  // namespace

ExportResult export_bundle(const Settings& settings, const ExportOptions& options) {
  if (options.to.empty()) bad_input("export needs --to DIR, the bundle's folder");
  if (options.topn < 0) bad_input("topn must be 0 (all) or more, not {}", options.topn);
  return Exporter(settings, options).run();
}

}  // namespace autotune::driver
