#include "driver/report/entries.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "codegen/graph/names.h"
#include "driver/jobs/op_problem.h"
#include "driver/op/build_settings.h"
#include "driver/report/graph_picture.h"
#include "driver/report/roof_meter.h"
#include "driver/workload/read_op.h"
#include "runtime/base/error.h"
#include "runtime/store/demand.h"
#include "runtime/text/words.h"
#include "tuner/log/sqlite.h"

namespace autotune::driver::report {
namespace {

constexpr std::size_t kShortestKeyPrefix = 6;

// A store keeps libraries and not their sources, so they are generated again.
void add_sources(Entry& entry, const Op& op, const Settings& settings) {
  Builder builder(op, settings);
  const std::string& name = op.info().identifier;
  const auto generator = op.kernel_source(builder.target(), builder.generator_options());
  tuner::Config config = entry.result->top.front().config;
  if (builder.build_id() != entry.result->build_id) {
    const tuner::Space space = generator->space(entry.result->sizes);
    config = space.config(space.nearest_point(config));
    entry.remarks.emplace_back(
        "Another release, machine or set of compiler options built this kernel. The source shown is what its "
        "config gives here and now.");
  }
  codegen::Sources sources = generator->sources(config, builder.shipped_mode());
  entry.sources = {{fmt::format("{}_op_kernel.{}", name, builder.target().toolchain->traits.kernel_suffix),
                    sources.device},
                   {name + "_tiling_data.h", sources.tiling_header},
                   {name + "_tiling_func.cpp", sources.host}};
  if (const UserFiles* files = generator->user_files()) {
    // They hold the kernel, and the generated files only wrap it. Headers come after what includes them.
    std::vector<SourceFile> own;
    own.reserve(files->texts.size());
    for (const auto& [path, text] : files->texts) own.push_back({path, text});
    std::ranges::stable_partition(own, [](const SourceFile& file) {
      return !file.name.ends_with("h") && !file.name.ends_with(".hpp");
    });
    entry.sources.insert(entry.sources.begin(), own.begin(), own.end());
  }
  std::erase_if(entry.sources, [](const SourceFile& file) { return file.text.empty(); });
}

class Gatherer {
 public:
  Gatherer(const Settings& settings, const Query& query)
      : settings_(settings), query_(query), store_(settings.store), meter_(settings, query.measure_seconds) {
    with_log([&] {
      log_.emplace(store_.database_path(), tuner::Log::Access::Read);
      subjects_ = log_->subjects();
    });
  }

  std::vector<Entry> run() {
    if (query_.ops.empty()) {
      for (const std::string& op_id : store_.op_ids()) add_committed({op_id});
      for (const tuner::Subject& subject : subjects_) add_logged(subject);
    }
    for (const NamedOp& op : query_.ops) {
      bool found = !op.id.empty() && add_committed(op);
      for (const tuner::Subject& subject : subjects_) found |= is_about(subject, op) && add_logged(subject);
      if (!found) {
        fail(ErrorKind::WorkFailed,
             "nothing is committed or logged for {} in {}: tune it, or run `autotune show` to list what is",
             quote_name(op.name.empty() ? op.id : op.name), store_.root());
      }
    }
    std::ranges::stable_sort(entries_, {}, [](const Entry& one) {
      return std::tuple(!one.result, one.name, one.op_id, one.target, one.threads);
    });
    return std::move(entries_);
  }

 private:
  static bool is_about(const tuner::Subject& subject, const NamedOp& op) {
    if (!op.id.empty()) return subject.op_id == op.id;
    return subject.name == op.name || subject.name == codegen::snake_case_identifier(op.name) ||
           (op.name.size() >= kShortestKeyPrefix && subject.key.starts_with(op.name));
  }

  template <typename Read>
  void with_log(const Read& read) {
    try {
      read();
    } catch (const tuner::sqlite::Failure& failure) {
      if (!failure.is_damage()) throw;
      settings_.note(fmt::format("{}; the page lacks its trials", failure.what()));
    }
  }

  // A compiler quotes the lines that it refuses, and so may a kernel that stops.
  void add_trials(Entry& entry, const std::string& key) {
    shown_keys_.insert(key);
    if (subjects_.empty()) return;
    with_log([&] {
      entry.trials = log_->trials(key);
      entry.runs = log_->runs(key);
    });
    if (query_.with_source || (entry.manifest && !is_users_kernel(entry.manifest->op.source))) return;
    for (tuner::Trial& trial : entry.trials) {
      if (trial.verdict.status == tuner::Status::Compile || trial.verdict.status == tuner::Status::Crash)
        trial.verdict.message = "the messages may quote the source; autotune log has them";
    }
  }

  bool add_logged(const tuner::Subject& subject) {
    const std::string target = subject.target.substr(0, subject.target.find(" on "));
    if (!query_.admits(target, subject.threads)) return false;
    if (shown_keys_.contains(subject.key)) return true;
    Entry& entry = entries_.emplace_back(Entry{subject.name, subject.op_id, target, subject.threads});
    add_trials(entry, subject.key);
    return true;
  }

  bool add_committed(const NamedOp& named) {
    if (shown_ops_.contains(named.id)) return true;
    std::vector<std::string> notes;
    for (Manifest& manifest : store_.builds(named.id, &notes)) {
      if (!query_.admits(manifest.build.target, manifest.build.threads)) continue;
      shown_ops_.insert(named.id);
      if (!named.name.empty()) manifest.op.name = named.name;
      add_build(manifest);
      for (const std::string& piece : manifest.build.pieces) add_committed({piece});
    }
    for (const std::string& note : notes) settings_.note(note);
    return shown_ops_.contains(named.id);
  }

  void add_build(const Manifest& manifest) {
    std::unique_ptr<Workload> op;
    for (const Bucket& bucket : manifest.buckets) {
      throw_if_cancelled(settings_.cancelled);
      Entry& entry = entries_.emplace_back(
          Entry{manifest.op.name, manifest.op.id, manifest.build.target, manifest.build.threads,
                Manifest{manifest.op, manifest.build}, read_result(store_, manifest, bucket)});
      if (!entry.result->key.empty()) add_trials(entry, entry.result->key);
      if (!store_.is_intact(manifest, bucket))
        entry.remarks.emplace_back("A committed file is damaged; autotune tune makes it again.");
      if (manifest.build.is_plan()) continue;
      try {
        if (!op) op = restore_op(store_, manifest.op);
        if (op->whole().graph() != nullptr) entry.graph_picture = draw_graph(*op->whole().graph());
        const Settings as_tuned = settings_of_build(op->whole(), manifest, settings_);
        entry.roofline = meter_.measure(*op, as_tuned, manifest.build, *entry.result);
        if (query_.with_source || !op->info().is_users_kernel()) add_sources(entry, op->whole(), as_tuned);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::Interrupted) throw;
        // The cause may have a path in it, or a line of source, and the page is for others to see.
        settings_.note(fmt::format("{}: {}", entry.result->name, error.what()));
        entry.remarks.emplace_back("The op could not be read back in full.");
      }
    }
  }

  const Settings& settings_;
  const Query& query_;
  Store store_;
  RoofMeter meter_;
  std::optional<tuner::Log> log_;
  std::vector<tuner::Subject> subjects_;
  std::set<std::string> shown_ops_, shown_keys_;
  std::vector<Entry> entries_;
};

}  // namespace

std::vector<Entry> gather_entries(const Settings& settings, const Query& query) {
  return Gatherer(settings, query).run();
}

}  // namespace autotune::driver::report
