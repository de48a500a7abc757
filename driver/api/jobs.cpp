#include <atomic>
#include <future>
#include <nlohmann/json.hpp>
#include <ranges>

#include "driver/api/boundary.h"
#include "driver/jobs/compile.h"
#include "driver/jobs/given_sources.h"
#include "driver/jobs/tune.h"
#include "driver/results/commit.h"
#include "runtime/text/quoting.h"
#include "tuner/recorded/text_log.h"

namespace autotune::api {
namespace {

driver::Settings own_settings(const Settings& settings) {
  if (settings.timeout_seconds && !(*settings.timeout_seconds > 0))
    bad_input("the timeout must be more than 0, not {}", *settings.timeout_seconds);
  return {.store = settings.store,
          .target = settings.target,
          .threads = settings.threads,
          .force_unknown = settings.force_unknown,
          .same_bits = settings.same_bits,
          .cache = settings.cold_cache ? driver::CacheMode::Cold : driver::CacheMode::Hot,
          .compile_options = settings.compile_options,
          .timeout_seconds = settings.timeout_seconds,
          .output_path = settings.output_path,
          .cancelled = settings.cancelled,
          .on_note = settings.on_note};
}

Failures public_failures(const tuner::FailureCounts& failed) {
  return {failed.compile, failed.crash, failed.timeout, failed.wrong};
}

Compiled public_compiled(driver::Compiled own) {
  return {std::move(own.library), own.config, own.origin, own.target, own.threads, own.folder};
}

Progress public_progress(const std::string& name, const SymbolValues& sizes,
                         const tuner::Progress& progress) {
  return {.name = name,
          .dims = sizes,
          .final_round = progress.phase == tuner::Phase::Final,
          .trials = progress.trials,
          .failed = public_failures(progress.failed),
          .seconds = progress.seconds,
          .fraction = progress.fraction,
          .default_ns = progress.default_ns,
          .best_ns = progress.best_ns};
}

Result public_result(const driver::TuneResult& own) {
  Result result{.name = own.name,
                .op_id = own.op_id,
                .target = own.target,
                .threads = own.threads,
                .dims = own.sizes,
                .cached = own.cached,
                .trials = own.trials,
                .seconds = own.seconds,
                .failed = public_failures(own.failed),
                .default_ns = own.default_ns,
                .json = json_text(driver::to_json(own))};
  for (const driver::RankedResult& ranked : own.top) {
    result.top.push_back(
        {ranked.config, ranked.is_default, ranked.time_ns, ranked.low_ns, ranked.high_ns, ranked.library});
  }
  return result;
}

}  // namespace

Compiled compile(const Op& op, const Settings& settings, const CompileOptions& options) {
  return at_boundary([&] {
    return public_compiled(driver::compile(Access::unwrap(op), own_settings(settings),
                                           driver::parse_config_choice(options.config), options.dims));
  });
}

// Callbacks belong to the calling thread, so it only watches the others.
std::vector<Compiled> compile(const std::vector<Op>& ops, const Settings& settings,
                              const CompileOptions& options) {
  constexpr std::chrono::milliseconds kPollInterval(20);
  std::vector<Compiled> compiled(ops.size());
  std::vector<std::vector<std::string>> notes(ops.size());
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> is_over = false;
  const auto work = [&] {
    for (std::size_t i = 0; (i = next++) < ops.size();) {
      Settings own = settings;
      own.cancelled = [&] { return is_over.load(); };
      own.on_note = [&](const std::string& note) { notes[i].push_back(note); };
      compiled[i] = compile(ops[i], own, options);
    }
  };
  std::vector<std::future<void>> workers(std::min<std::size_t>(ops.size(), driver::CompilerPool::width()));
  try {
    for (std::future<void>& worker : workers) worker = std::async(std::launch::async, work);
    for (std::future<void>& worker : workers) {
      while (worker.wait_for(kPollInterval) != std::future_status::ready)
        is_over = is_over || (settings.cancelled && settings.cancelled());
      worker.get();
    }
  } catch (...) {
    is_over = true;
    throw;
  }
  for (const std::string& note : notes | std::views::join) {
    if (settings.on_note) settings.on_note(note);
  }
  return compiled;
}

Compiled compile_sources(const Sources& sources, const Settings& settings) {
  return at_boundary([&] {
    const driver::BuildPart stage = driver::parse_build_part(sources.stage);
    const driver::ScratchFolder folder;
    const auto written = [&](const char* name, const std::string& text, bool is_built) {
      std::string path = is_built ? folder.path() + "/" + name : "";
      if (is_built) driver::write_build_file(path, text);
      return path;
    };
    return public_compiled(
        driver::compile_given({written("tiling_data.h", sources.tiling_def, true),
                               written("tiling.cpp", sources.host_tiling, stage != driver::BuildPart::Device),
                               written("kernel.cpp", sources.kernel, stage != driver::BuildPart::Host),
                               sources.name, sources.tiling},
                              own_settings(settings), stage));
  });
}

std::vector<LogEntry> select(std::string_view log, int topn) {
  return at_boundary([&] {
    if (topn < 0) bad_input("topn must be 0 (all) or more, not {}", topn);
    const std::vector<tuner::LogLine> lines = tuner::parse_text_log(log, "the log"),
                                      retimed = tuner::retimed_lines(lines);
    std::vector<LogEntry> top;
    for (const tuner::LogLine& line : tuner::select_lines(retimed.empty() ? lines : retimed, topn))
      top.push_back({line.config, line.time});
    return top;
  });
}

std::vector<Result> tune(const std::vector<Op>& ops, const Settings& settings, const TuneOptions& options) {
  std::vector<Result> results;
  for (const Op& op : ops) std::ranges::move(tune(op, settings, options), std::back_inserter(results));
  return results;
}

std::vector<Result> tune(const Op& op, const Settings& settings, const TuneOptions& options) {
  driver::TuneOptions own{.topn = options.topn,
                          .budget_seconds = options.budget_seconds,
                          .trials = options.trials,
                          .force = options.force,
                          .strategy = options.strategy,
                          .seed = options.seed,
                          .dims = options.dims};
  std::string name = Access::unwrap(op).info().identifier;
  own.on_piece = [&](const driver::Op& piece) { name = piece.info().identifier; };
  if (options.on_progress) {
    own.on_progress = [&](const SymbolValues& sizes, const tuner::Progress& progress) {
      options.on_progress(public_progress(name, sizes, progress));
    };
  }
  if (options.on_result)
    own.on_result = [&](const driver::TuneResult& result) { options.on_result(public_result(result)); };
  return at_boundary([&] {
    // The op may have been read long ago, and it is this call that names it.
    Naming naming = Access::unwrap(op).naming();
    naming.time = microseconds_since_1970();
    std::vector<Result> results;
    for (const driver::TuneResult& result : driver::tune(Access::unwrap(op), own_settings(settings), own))
      results.push_back(public_result(result));
    driver::adopt_committed(Store(settings.store), Access::unwrap(op).whole(), naming);
    return results;
  });
}

}  // namespace autotune::api
