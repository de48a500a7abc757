#include "driver/bundle/export.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <tuple>

#include "codegen/graph/names.h"
#include "driver/bundle/bundle_writer.h"
#include "driver/bundle/copy_build.h"
#include "driver/bundle/retarget.h"
#include "driver/target.h"
#include "runtime/base/error.h"
#include "runtime/store/layout.h"
#include "runtime/store/manifest_json.h"

namespace autotune::driver {
namespace {

// "cuda" stays as it is: it takes what was tuned on any GPU, with none here.
std::vector<std::string> canonical_targets(const std::vector<std::string>& given) {
  std::vector<std::string> targets;
  for (const std::string& one : given) {
    std::string name = codegen::ascii_lower(one) == "cuda" ? "cuda" : parse_target(one).name;
    if (std::ranges::count(targets, name) == 0) targets.push_back(std::move(name));
  }
  return targets;
}

bool is_for(const Manifest& manifest, const std::string& target) {
  return manifest.build.target == target || (target == "cuda" && manifest.build.device == "cuda");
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

class Exporter {
 public:
  Exporter(const Settings& settings, const ExportOptions& options)
      : settings_(settings),
        options_(options),
        targets_(canonical_targets(options.targets)),
        store_(settings.store),
        source_(store_.root()) {}

  ExportResult run() {
    choose_ops();
    std::error_code absent;
    if (std::filesystem::equivalent(options_.to, store_.root(), absent))
      bad_input("{} is the store that is being exported", options_.to);
    BundleWriter writer(options_.to);
    for (const std::string& op_id : pieces_first(ops_)) {
      throw_if_cancelled(settings_.cancelled);
      export_op(op_id, writer.store());
    }
    export_names(writer.store());
    result_.skipped.insert(result_.skipped.end(), source_.problems().begin(), source_.problems().end());
    if (result_.builds.empty() && !result_.skipped.empty())
      fail(ErrorKind::WorkFailed, "nothing could be exported: {}", result_.skipped.front());
    writer.finish();
    return std::move(result_);
  }

 private:
  void choose_ops() {
    for (const NamedOp& op : options_.ops) {
      if (!choose(op.id)) nothing_committed(" for " + codegen::quote_name(op.name.empty() ? op.id : op.name));
    }
    if (!options_.ops.empty()) return;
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
    const std::vector<Manifest>& builds = ops_.at(op_id);
    for (const Manifest& manifest : builds) {
      const auto fits = [&](const std::string& target) { return is_for(manifest, target); };
      if (!targets_.empty() && std::ranges::none_of(targets_, fits)) continue;
      if (auto files = source_.load(manifest, options_.topn)) add_build(*files, bundle);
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
          fmt::format("{} for {}: {}", codegen::quote_name(pattern.op.name), target, error.what()));
    }
  }

  void add_build(const BuildFiles& files, const Store& bundle) {
    const Manifest& manifest = files.manifest;
    for (const std::string& piece : manifest.build.pieces) {
      if (exported_.contains(piece)) continue;
      result_.skipped.push_back(
          fmt::format("the model {} lacks its piece {}", codegen::quote_name(manifest.op.name), piece));
      return;
    }
    publish_build(bundle, files, Access::Umask);
    exported_.insert(manifest.op.id);
    result_.builds.push_back(manifest);
  }

  // An op that was asked for by a name keeps it, even where the store has since given that name to another.
  void export_names(const Store& bundle) {
    std::map<std::string, NamedOp> files;
    const auto add = [&](const NamedOp& op) {
      for (const std::string& label : {op.name, codegen::snake_case_identifier(op.name)})
        files[layout::name_path(bundle.root(), label, op.name)] = op;
    };
    for (const Manifest& manifest : result_.builds) {
      // Also mends a name that the store has lost, as to a crash just after a commit.
      if (!manifest.op.name.empty())
        add({manifest.op.id, manifest.op.name, write_signature(manifest.op.signature)});
    }
    for (const NameFile& name : source_.names()) {
      if (exported_.contains(name.op.id)) files[bundle.root() + "/" + name.path] = name.op;
    }
    for (const NamedOp& op : options_.ops) {
      if (!op.name.empty() && !op.signature.empty() && exported_.contains(op.id)) add(op);
    }
    for (const auto& [path, op] : files)
      layout::publish_unless_present(path, layout::name_file_text(op), Access::Umask);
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
