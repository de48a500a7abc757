#include "driver/cli/against_log.h"

#include <nlohmann/json.hpp>
#include <set>

#include "driver/cli/named_ops.h"
#include "driver/cli/print.h"
#include "driver/jobs/lead_check.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

using Verdict = driver::Lead::Verdict;

std::string verdict_text(const driver::Lead& lead) {
  if (lead.verdict == Verdict::None) {
    return lead.committed.provisional              ? "it is provisional, and has no lead to lose"
           : lead.committed.top.front().is_default ? "it is the default, and has no lead to lose"
                                                   : "the default failed when it was tuned";
  }
  return fmt::format("{:.2f}x the default's speed ({:.2f} - {:.2f}), and {:.2f}x in the log{}", lead.gain,
                     lead.low_gain, lead.high_gain, lead.logged_gain,
                     lead.verdict == Verdict::Lost ? ": it has lost its lead" : "");
}

void print_lead(const driver::Lead& lead, bool json) {
  const driver::TuneResult& committed = lead.committed;
  if (!json) {
    return print_line(fmt::format("{}{}{} on {}, {}: {}, {}", committed.name,
                                  committed.sizes.empty() ? "" : " at ", driver::sizes_text(committed.sizes),
                                  committed.target, count_text(committed.threads, "thread"),
                                  time_text(lead.time_ns), verdict_text(lead)));
  }
  print_json({{"name", committed.name},
              {"key", committed.key},
              {"target", committed.target},
              {"threads", committed.threads},
              {"dims", committed.sizes},
              {"config", tuner::config_to_json(committed.top.front().config)},
              {"lead", lead.verdict == Verdict::Lost   ? "lost"
                       : lead.verdict == Verdict::Kept ? "kept"
                                                       : "none"},
              {"time_ns", lead.time_ns},
              {"default_ns", lead.default_ns},
              {"gain", lead.gain},
              {"gain_interval", {lead.low_gain, lead.high_gain}},
              {"logged_ns", committed.top.front().time_ns},
              {"logged_gain", lead.logged_gain}});
}

// The ops as the store has them. A model stands for its pieces.
class CommittedOps {
 public:
  CommittedOps(const driver::Settings& settings, const Arguments& arguments)
      : store_(settings.store), device_(driver::parse_target(settings.target).device), filter_(arguments) {}

  // False if it has no build that runs here.
  bool add(const std::string& op_id) {
    for (const Manifest& manifest : store_.runnable_builds(op_id, device_, 1)) {
      if (!filter_.admits(manifest.build.target, manifest.build.threads)) continue;
      if (!seen_.insert(op_id).second) return true;
      for (const std::string& piece : manifest.build.pieces) add(piece);
      if (!manifest.build.is_plan()) ops.push_back(driver::restore_op(store_, manifest.op));
      return true;
    }
    return false;
  }

  std::vector<std::unique_ptr<driver::Workload>> ops;

 private:
  Store store_;
  std::string device_;
  BuildFilter filter_;
  std::set<std::string> seen_;
};

}  // namespace

int bench_against_log(const Arguments& arguments, driver::BenchOptions options) {
  if (arguments.text("config"))
    bad_input("--against-log times the winner and the default, and takes no --config");
  const driver::Settings settings = settings_from(arguments);
  const Store store(settings.store);
  CommittedOps committed(settings, arguments);
  int exit_code = 0;
  for (const std::string& word : expand_folders(arguments.operands)) {
    if (const auto op = op_named_by(word, store, arguments); op && committed.add(op->id)) continue;
    print_note(
        fmt::format("nothing that runs here is committed for {} in {}", quote_name(word), store.root()));
    exit_code = 1;
  }
  if (arguments.operands.empty()) {
    for (const std::string& op_id : store.op_ids()) committed.add(op_id);
    if (committed.ops.empty())
      fail(ErrorKind::WorkFailed, "nothing that runs here is committed in {}", store.root());
  }

  for (const auto& op : committed.ops) {
    options.dims = dims_for(*op, dims_from(arguments), committed.ops);
    show_status("timing " + op->info().identifier);
    try {
      driver::check_leads(*op, settings, options, [&](const driver::Lead& lead) {
        print_lead(lead, arguments.flag("json"));
        if (lead.verdict == Verdict::Lost) exit_code = 1;
      });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::WorkFailed) throw;
      print_note(fmt::format("error: {}", error.what()));
      exit_code = 1;
    }
  }
  return exit_code;
}

}  // namespace autotune::cli
