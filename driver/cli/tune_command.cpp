#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/core/stopwatch.h"
#include "driver/jobs/tune.h"
#include "driver/pending/pending.h"
#include "driver/workload/read_op.h"
#include "runtime/base/error.h"
#include "runtime/profile/profile.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

using Ops = std::vector<std::unique_ptr<driver::Workload>>;

constexpr const char* kUsualFolder = "configs/ops";

bool has_usual_folder() { return access(kUsualFolder, F_OK) == 0; }

std::string progress_text(const tuner::Progress& progress) {
  constexpr int kBarWidth = 11;
  const int filled = std::clamp(static_cast<int>(progress.fraction * kBarWidth), 0, kBarWidth);
  const std::string bar = progress.phase == tuner::Phase::Final ? "final round" : std::string(filled, '#');
  std::string text = fmt::format(" [{:<{}}] {:.0f} s, {}", bar, kBarWidth, progress.seconds,
                                 count_text(progress.trials, "trial"));
  const tuner::FailureCounts& failed = progress.failed;
  if (const int count = failed.compile + failed.crash + failed.timeout + failed.wrong; count > 0)
    text += fmt::format(" ({} failed)", count);
  if (progress.best_ns > 0) text += ", best " + time_text(progress.best_ns);
  if (progress.default_ns / progress.best_ns > 0)
    text += fmt::format(" ({:.2f}x)", progress.default_ns / progress.best_ns);
  return text;
}

void read_pieces_option(const Arguments& arguments, driver::TuneOptions& options) {
  const std::string mode = arguments.text("pieces").value_or("search");
  if (mode != "search" && mode != "list" && mode != "done")
    bad_input("--pieces takes search, list or done, not {}", quote_name(mode));
  options.pieces_are_done = mode == "done";
  if (mode != "list") return;
  options.hand_out_search = [](const driver::Op& piece, const driver::Dims& dims,
                               std::optional<double> seconds) {
    print_json({{"search", piece.info().id},
                {"name", piece.info().identifier},
                {"dims", dims},
                {"budget", seconds ? nlohmann::ordered_json(*seconds) : nullptr}});
  };
}

// Runs `search` with a progress line. Returns the exit code of a failure that leaves other ops worth tuning.
int with_progress(const driver::Workload& op, driver::TuneOptions options, bool is_pending,
                  const std::function<void(const driver::TuneOptions&)>& search) {
  std::string announced;
  driver::Stopwatch since_shown;
  std::string name = op.info().identifier;
  options.on_piece = [&](const driver::Op& piece) { name = piece.info().identifier; };
  options.on_progress = [&](const SymbolValues& sizes, const tuner::Progress& progress) {
    const std::string title = name + (sizes.empty() ? "" : " at " + driver::sizes_text(sizes));
    const bool is_new = std::exchange(announced, title) != title;
    if (!shows_status()) {
      if (is_new) print_progress("tuning " + title);
    } else if (is_new || since_shown.seconds() > 0.1) {
      show_status(title, progress_text(progress));
      since_shown = {};
    }
  };
  show_status("preparing " + name);  // a large op's reference takes seconds
  try {
    search(options);
    return 0;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Interrupted)
      fail(error.kind(), "interrupted; the next run resumes from the trials so far");
    const bool is_the_ops = error.kind() == ErrorKind::WorkFailed || error.kind() == ErrorKind::Internal;
    // The user did not choose the pending ops, and cannot leave out the one that is too large for the memory.
    if (!is_the_ops && !is_pending) throw;
    print_note(fmt::format("error: {}: {}", op.info().identifier, error.what()));
    return error.kind() == ErrorKind::Unavailable ? 3 : 1;
  }
}

int tune_named(const Ops& ops, const Arguments& arguments, const driver::Settings& settings,
               driver::TuneOptions options) {
  options.on_result = [&](const driver::TuneResult& result) {
    // A model's table already says which pieces had no search.
    if (arguments.flag("json") || !result.provisional || result.trials > 0)
      print_result(result, arguments.flag("json"));
  };
  int exit_code = 0;
  for (const auto& op : ops) {
    options.dims = dims_for(*op, dims_from(arguments), ops);
    const auto search = [&](const driver::TuneOptions& shown) { driver::tune(*op, settings, shown); };
    exit_code = std::max(exit_code, with_progress(*op, options, false, search));
  }
  return exit_code;
}

void print_pending_result(const driver::TuneResult& result, const driver::PendingOp& pending, bool json) {
  if (!json && result.provisional && result.trials == 0) return;
  if (!json) return print_result(result, false);
  const auto or_null = [](double value) { return value > 0 ? nlohmann::ordered_json(value) : nullptr; };
  nlohmann::ordered_json line = driver::to_json(result);
  line["pending"] = {{"reason", pending.served.reason},
                     {"calls", pending.served.calls},
                     {"share_of_time", pending.share_of_time},
                     {"over_floor", or_null(pending.over_floor)},
                     {"budget", or_null(pending.budget_seconds.value_or(0))}};
  print_json(line);
}

std::string plan_text(const driver::PendingOp& pending) {
  const bool has_sizes = pending.bucket && !pending.bucket->sizes.empty();
  return fmt::format("pending: {}{} ({}, {} call{}): {:.0f}% of the time{}{}", pending.op->info().identifier,
                     has_sizes ? " at " + driver::sizes_text(pending.bucket->sizes) : "",
                     pending.served.reason, pending.served.calls, pending.served.calls == 1 ? "" : "s",
                     100 * pending.share_of_time,
                     pending.over_floor > 0 ? fmt::format(", {:.2f}x the floor", pending.over_floor) : "",
                     pending.budget_seconds ? fmt::format(", gets {:.1f} s", *pending.budget_seconds) : "");
}

int tune_hottest_first(std::vector<driver::PendingOp> ops, const Arguments& arguments,
                       driver::TuneOptions options) {
  if (!dims_from(arguments).empty())
    print_note("--dim is ignored: pending ops are tuned at the sizes that ran");
  show_status("weighing the pending ops");
  driver::plan_pending(ops, options);
  for (const driver::PendingOp& pending : ops) print_progress(plan_text(pending));
  int exit_code = 0;
  for (auto left = std::ssize(ops); const driver::PendingOp& pending : ops) {
    profile::set_counter("pending ops", left--);
    options.on_result = [&](const driver::TuneResult& result) {
      print_pending_result(result, pending, arguments.flag("json"));
    };
    const auto search = [&](const driver::TuneOptions& shown) { driver::tune_pending(pending, shown); };
    exit_code = std::max(exit_code, with_progress(*pending.op, options, true, search));
  }
  profile::set_counter("pending ops", 0);
  return exit_code;
}

// A miss that recorded only a name is looked for among the operands, or else in the usual folder.
driver::PendingList find_pending_ops(const Arguments& arguments, const driver::Settings& settings) {
  std::vector<std::shared_ptr<const driver::Workload>> known;
  const auto read = [&](const std::vector<std::string>& paths) {
    std::ranges::move(ops_from(paths, arguments), std::back_inserter(known));
  };
  read(arguments.operands);
  const auto find_op = [&](const std::string& name) -> std::shared_ptr<const driver::Workload> {
    if (known.empty() && has_usual_folder()) read({kUsualFolder});
    const auto found = std::ranges::find_if(known, [&](const auto& op) {
      return op->info().name == name || op->info().identifier == name || op->info().id == name;
    });
    return found != known.end() ? *found : nullptr;
  };
  return driver::find_pending(
      settings, {arguments.texts("profile"), find_op, arguments.flag("force") && arguments.text("profile")});
}

int tune_ops(const Arguments& arguments) {
  driver::Settings settings = settings_from(arguments);
  settings.conditions.has_reader = arguments.flag("read-next");
  driver::TuneOptions options = search_options_from(arguments);
  options.force = arguments.flag("force");
  read_pieces_option(arguments, options);
  const bool has_profile = arguments.text("profile").has_value();
  if (!arguments.operands.empty() && !has_profile) {
    return tune_named(ops_from(arguments.operands, arguments), arguments, settings, options);
  }
  driver::PendingList pending = find_pending_ops(arguments, settings);
  if (!pending.ops.empty()) return tune_hottest_first(std::move(pending.ops), arguments, options);
  if (!has_profile && has_usual_folder()) {
    return tune_named(ops_from({kUsualFolder}, arguments), arguments, settings, options);
  }
  if (pending.unrunnable > 0)
    fail(ErrorKind::Unavailable,
         "no pending op can be tuned on this machine: run this where they were served");
  if (pending.unknown > 0)
    fail(ErrorKind::WorkFailed, "no pending op can be tuned: name their files as well");
  if (!has_profile) {
    bad_input(
        "nothing to tune: no op is pending, so name an op's file, or run where there is a configs/ops/; "
        "see `autotune --help`");
  }
  print_note("nothing is pending: the store has a tuned kernel for all that the profile shows");
  return 0;
}

}  // namespace

Command tune_command() {
  return {"tune",
          "Search for each op's fastest kernels, and commit them",
          "OP",
          0,
          INT_MAX,
          with_build_options(with_search_options({
              {"force", "", "resume the search although a result is committed", Given::AlsoInEnvironment},
              {"pieces", "MODE", "of a model: search them, list their searches for other machines, or done"},
              {"profile", "DIR", "tune the pending ops that a profile recorded, with the store's own"},
              {"read-next", "", "another op reads the outputs next, so leave them in the caches"},
              kCacheOption,
              kShapeInputOption,
          })),
          tune_ops};
}

}  // namespace autotune::cli
