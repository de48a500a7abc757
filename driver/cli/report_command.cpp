#include <unistd.h>

#include <nlohmann/json.hpp>

#include "driver/cli/named_ops.h"
#include "driver/cli/print.h"
#include "driver/core/output_file.h"
#include "driver/report/page.h"
#include "runtime/base/error.h"
#include "runtime/text/words.h"

namespace autotune::cli {
namespace {

std::string page_path(const Arguments& arguments) {
  if (auto path = arguments.text("output-file")) return *path;
  if (auto path = arguments.text("output")) return *path;
  return arguments.flag("json") || isatty(STDOUT_FILENO) != 0 ? "autotune-report.html" : "-";
}

int write_report(const Arguments& arguments) {
  const driver::Settings settings = settings_from(arguments);
  const Store store(settings.store);
  const std::string path = page_path(arguments);
  refuse_to_overwrite(path, arguments.operands);
  refuse_to_overwrite(path, {store.database_path()});

  const BuildFilter filter(arguments);
  driver::report::Query query{
      .admits = [&](std::string_view target, int threads) { return filter.admits(target, threads); },
      .measure_seconds = arguments.flag("no-floor") ? 0 : arguments.seconds("budget").value_or(10),
      .with_source = arguments.flag("with-source")};
  for (const std::string& word : expand_folders(arguments.operands))
    query.ops.push_back(op_named_by(word, store, arguments).value_or(NamedOp{.name = word}));

  show_status("reading the store, and timing floors");
  const std::vector<driver::report::Entry> entries = driver::report::gather_entries(settings, query);
  if (entries.empty())
    print_note(fmt::format(
        "nothing is committed or logged in {}: run `autotune OP` first, or give --store DIR", store.root()));
  driver::write_output_file(path, driver::report::render_page(entries));
  if (is_standard_output(path)) return 0;
  if (arguments.flag("json")) {
    print_json({{"file", path}, {"results", entries.size()}});
  } else {
    print_line(fmt::format("{}: {}", path, count_text(std::ssize(entries), "result")));
  }
  return 0;
}

}  // namespace

Command report_command() {
  return {
      "report",
      "Write one HTML page on the store, or on the ops given by file or name",
      "OP",
      0,
      INT_MAX,
      {{"output-file", "FILE", "the page (default: standard output, or on a terminal autotune-report.html)"},
       {"output", "FILE", "the same"},
       {"budget", "TIME", "the most to spend on timing floors for the rooflines (default 10s)"},
       {"no-floor", "", "compile and time nothing"},
       {"with-source", "", "show the kernels that you wrote, and the compiler's messages about them"},
       kTargetFilterOption,
       kThreadsFilterOption,
       kShapeInputOption,
       kRangeDimOption},
      write_report};
}

}  // namespace autotune::cli
