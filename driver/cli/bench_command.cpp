#include <nlohmann/json.hpp>

#include "driver/cli/against_log.h"
#include "driver/cli/command.h"
#include "driver/cli/print.h"
#include "driver/cli/print_model.h"
#include "driver/jobs/bench.h"
#include "driver/workload/read_op.h"
#include "driver/workload/workload.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

void print_bench_json(const std::string& name, const driver::BenchResult& result, driver::CacheMode cache) {
  if (!result.target.starts_with("cpu"))
    cache = driver::CacheMode::Cold;  // an accelerator is timed no other way
  for (const driver::BenchedConfig& one : result.configs) {
    nlohmann::ordered_json line = {{"name", name},
                                   {"target", result.target},
                                   {"threads", result.threads},
                                   {"dims", result.sizes},
                                   {"cache", cache == driver::CacheMode::Cold ? "cold" : "hot"},
                                   {"origin", one.origin},
                                   {"config", tuner::config_to_json(one.config)},
                                   {"iterations", result.iterations},
                                   {"time_ns", one.time.time_ns},
                                   {"interval_ns", {one.time.low_ns, one.time.high_ns}},
                                   {"over_first", one.over_first},
                                   {"bytes", result.bytes},
                                   {"gb_per_s", result.bytes / one.time.time_ns}};
    if (result.product_flops > 0) line["gflop_per_s"] = result.product_flops / one.time.time_ns;
    if (result.floor) {
      line["floor_ns"] = result.floor->time_ns;
      line["floor_loop"] = result.floor_loop;
      line["over_floor"] = one.over_floor;
    }
    if (result.peak) {
      line["peak_ns"] = result.peak->time_ns;
      line["over_peak"] = one.over_peak;
    }
    for (const driver::BenchedPiece& piece : one.pieces)
      line["pieces"].push_back({{"name", piece.name}, {"calls", piece.calls}, {"time_ns", piece.time_ns}});
    if (!one.folder.empty()) line["folder"] = one.folder;
    print_json(line);
  }
}

void print_bench_table(const std::string& name, const driver::BenchResult& result) {
  print_paragraph(fmt::format("{}{}{} on {}, {}: {} a call, {} calls", name,
                              result.sizes.empty() ? "" : " at ", driver::sizes_text(result.sizes),
                              result.target, count_text(result.threads, "thread"), bytes_text(result.bytes),
                              result.iterations));
  std::vector<std::vector<std::string>> rows = {
      {"", "time", "95% interval", "GB/s", "GFLOP/s", "/ floor", "/ peak", "/ first", "config"}};
  const auto add_row = [&](const driver::BenchedConfig& one, double bytes, double flops,
                           const std::string& what) {
    const auto rate = [&](double amount) {
      return amount > 0 ? fmt::format("{:.1f}", amount / one.time.time_ns) : "";
    };
    const auto ratio = [](double value) { return value > 0 ? fmt::format("{:.2f}x", value) : ""; };
    rows.push_back({one.origin, time_text(one.time.time_ns), interval_text(one.time.low_ns, one.time.high_ns),
                    rate(bytes), rate(flops), ratio(one.over_floor), ratio(one.over_peak),
                    ratio(result.configs.size() > 1 ? one.over_first : 0), what});
  };
  for (const driver::BenchedConfig& one : result.configs)
    add_row(one, result.bytes, result.product_flops, tuner::to_text(one.config));
  if (result.floor) add_row({.origin = "floor", .time = *result.floor}, result.bytes, 0, result.floor_loop);
  if (result.peak)
    add_row({.origin = "peak", .time = *result.peak}, 0, result.product_flops,
            "f32 multiply-adds on registers");
  for (std::size_t column = rows.front().size() - 2; column > 0; --column) {
    if (!rows[1][column].empty()) continue;
    for (auto& row : rows) row.erase(row.begin() + column);
  }
  print_table(rows, "l" + std::string(rows.front().size() - 2, 'r') + "w");
  for (const driver::BenchedConfig& one : result.configs) {
    if (!one.pieces.empty()) print_piece_times(one);
    if (!one.folder.empty()) print_line(fmt::format("  sources of {}: {}", one.origin, one.folder));
  }
}

int bench_ops(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  driver::BenchOptions options{.prerun_calls = arguments.integer("num-prerun").value_or(10),
                               .iterations = arguments.integer("num-iterations", 1),
                               .with_floor = !arguments.flag("no-floor"),
                               .seed = arguments.seed()};
  if (arguments.flag("against-log")) return bench_against_log(arguments, options);
  if (arguments.operands.empty()) bad_input("bench needs OP; see `autotune bench --help`");
  if (arguments.text("config")) options.configs.clear();
  for (const std::string& text : arguments.texts("config"))
    options.configs.push_back(driver::parse_config_choice(text));

  const std::vector<std::unique_ptr<driver::Workload>> ops = ops_from(arguments.operands, arguments);
  const auto bench_one = [&](const driver::Workload& op, const driver::Dims& dims) {
    options.dims = dims;
    show_status("timing " + op.info().identifier);
    const driver::BenchResult result = driver::bench(op, settings, options);
    if (arguments.flag("json")) {
      print_bench_json(op.info().identifier, result, settings.cache);
    } else {
      print_bench_table(op.info().identifier, result);
    }
  };
  for (const auto& op : ops) {
    const driver::Dims dims = dims_for(*op, dims_from(arguments), ops);
    if (op->can_run()) {
      bench_one(*op, dims);
      continue;
    }
    for (const driver::UnitUse& use : op->units_at(op->choose_sizes(dims)))
      bench_one(*use.unit, driver::dims_at(use.sizes));
  }
  return 0;
}

}  // namespace

Command bench_command() {
  return {"bench",
          "Time configs of an op, beside the machine's floor for it",
          "OP",
          0,
          INT_MAX,
          with_build_options(
              {kConfigOption,
               kShapeInputOption,
               {"num-prerun", "N", "untimed calls before the first round (default 10)"},
               {"num-iterations", "N", "timed calls (default 1000, or as many as take 2 s)"},
               {"against-log", "",
                "exit 1 if a committed kernel has lost its lead over the default; with no OP, for all"},
               {"no-floor", "", "time the configs alone"},
               {"seed", "S", "for the sample data and the order within rounds"},
               kCacheOption}),
          bench_ops};
}

}  // namespace autotune::cli
