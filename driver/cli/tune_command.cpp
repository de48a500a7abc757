#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "codegen/graph/names.h"
#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/op/read_op.h"
#include "driver/stopwatch.h"
#include "driver/tune.h"
#include "runtime/base/error.h"

namespace autotune::cli {
namespace {

std::vector<std::unique_ptr<driver::Op>> ops_to_tune(const Arguments& arguments) {
  std::vector<std::string> paths = arguments.operands;
  if (paths.empty()) {
    if (access("configs/ops", F_OK) != 0) {
      bad_input(
          "nothing to tune: name an op's file, or run where there is a configs/ops/; see `autotune --help`");
    }
    paths = {"configs/ops"};
  }
  return ops_from(paths, arguments);
}

std::string progress_text(const std::string& title, const tuner::Progress& progress) {
  constexpr int kBarWidth = 16;
  const int filled = std::clamp(static_cast<int>(progress.fraction * kBarWidth), 0, kBarWidth);
  std::string text = fmt::format("[{:<{}}] {:.1f} s, {} trials", std::string(filled, '#'), kBarWidth,
                                 progress.seconds, progress.trials);
  const tuner::FailureCounts& failed = progress.failed;
  if (const int count = failed.compile + failed.crash + failed.timeout + failed.wrong; count > 0)
    text += fmt::format(" ({} failed)", count);
  if (progress.best_ns > 0) text += ", best " + time_text(progress.best_ns);
  if (progress.default_ns / progress.best_ns > 0)
    text += fmt::format(" ({:.2f}x)", progress.default_ns / progress.best_ns);
  return fmt::format("{}{}  {}", text, progress.stage == tuner::Stage::Final ? ", final round" : "", title);
}

void read_pieces_option(const Arguments& arguments, driver::TuneOptions& options) {
  const std::string mode = arguments.text("pieces").value_or("search");
  if (mode != "search" && mode != "list" && mode != "done")
    bad_input("--pieces takes search, list or done, not {}", codegen::quote_name(mode));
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

int tune_ops(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  driver::TuneOptions options{.topn = arguments.integer("topn"),
                              .budget_seconds = arguments.seconds("budget"),
                              .trials = arguments.integer("trials", 1),
                              .force = arguments.flag("force"),
                              .strategy = arguments.text("strategy").value_or("model"),
                              .seed = arguments.seed()};
  read_pieces_option(arguments, options);
  options.on_result = [&](const driver::TuneResult& result) {
    // A model's table already says which pieces had no search.
    if (arguments.flag("json") || !result.provisional) print_result(result, arguments.flag("json"));
  };
  const driver::Dims dims = dims_from(arguments);
  const std::vector<std::unique_ptr<driver::Op>> ops = ops_to_tune(arguments);

  int exit_code = 0;
  for (const auto& op : ops) {
    std::string announced;
    driver::Stopwatch since_shown;
    options.dims = dims_for(*op, dims, ops);
    std::string name = op->info().identifier;
    options.on_piece = [&](const driver::Op& piece) { name = piece.info().identifier; };
    options.on_progress = [&](const SymbolValues& sizes, const tuner::Progress& progress) {
      const std::string title = name + (sizes.empty() ? "" : " at " + driver::sizes_text(sizes));
      const bool is_new = std::exchange(announced, title) != title;
      if (!shows_status()) {
        if (is_new) print_note("tuning " + title);
      } else if (is_new || since_shown.seconds() > 0.1) {
        show_status(progress_text(title, progress));
        since_shown = {};
      }
    };
    show_status("preparing " + op->info().identifier);  // a large op's reference takes seconds
    try {
      driver::tune(*op, settings, options);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Interrupted)
        fail(error.kind(), "interrupted; the next run resumes from the trials so far");
      if (error.kind() != ErrorKind::WorkFailed && error.kind() != ErrorKind::Internal) throw;
      print_note(fmt::format("error: {}: {}", op->info().identifier, error.what()));
      exit_code = 1;
    }
  }
  return exit_code;
}

}  // namespace

Command tune_command() {
  return {"tune",
          "Search for each op's fastest kernels, and commit them",
          "OP",
          0,
          INT_MAX,
          with_build_options({
              {"topn", "N", "how many kernels to rank and commit (default 5; 0 is all)"},
              {"budget", "TIME",
               "for each op or bucket, or for all of a model (default 10s, or none with --trials)"},
              {"trials", "N", "the most configs to try"},
              {"strategy", "NAME", "model (the default), random, exhaustive or anneal"},
              {"seed", "S", "for the strategy's choices"},
              {"force", "", "resume the search although a result is committed"},
              {"pieces", "MODE", "of a model: search them, list their searches for other machines, or done"},
              kCacheOption,
              kShapeInputOption,
          }),
          tune_ops};
}

}  // namespace autotune::cli
